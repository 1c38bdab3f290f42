/** How far the destination is behind, as the pages, the command line and the alerts all count it. */
import type { ReplicaReport } from "../source/report";

/** Samples keep only the seconds. */
type Replica = Pick<ReplicaReport, "replay_lag_seconds"> & Partial<ReplicaReport>;

interface Lagging {
  lag_seconds: number;
  upstream: { replica: Replica | null };
}

/** The source's lag or a table's, whichever is greater, plus what is measured of a standby's own. */
export function measuredLagSeconds({ lag_seconds, upstream }: Lagging, tableLagSeconds = 0): number {
  return Math.max(lag_seconds, tableLagSeconds) + (upstream.replica?.replay_lag_seconds ?? 0);
}

/** Null where a standby receives or replays nothing: the destination may then be behind by any amount. */
export function lagSecondsOf(source: Lagging, tableLagSeconds = 0): number | null {
  const { replica } = source.upstream;
  if (replica?.receiver_status === "stopped" || replica?.replay_paused) return null;
  return measuredLagSeconds(source, tableLagSeconds);
}
