/** How far the destination is behind, as the pages, the command line and the alerts all count it. */
import type { ReplicaReport } from "../source/report";

/** With more lag than this, a copy is not called current. */
export const CURRENT_SECONDS_MAX = 10;

/** Samples keep only the seconds. */
type Replica = Pick<ReplicaReport, "replay_lag_seconds"> & Partial<ReplicaReport>;

interface Lagging {
  lag_seconds: number;
  upstream: { replica: Replica | null; is_silent?: true };
}

/** The source's lag or a table's, whichever is greater, plus what is measured of a standby's own. */
export function measuredLagSeconds({ lag_seconds, upstream }: Lagging, tableLagSeconds = 0): number {
  return Math.max(lag_seconds, tableLagSeconds) + (upstream.replica?.replay_lag_seconds ?? 0);
}

export type LagUnknown = "upstream_silent" | "standby_cut_off" | "replay_paused";

/** Each of these looks like an idle upstream, while the destination may be behind by any amount. */
export function whyLagIsUnknown({
  upstream: { replica, is_silent },
}: Pick<Lagging, "upstream">): LagUnknown | undefined {
  if (is_silent) return "upstream_silent";
  if (replica?.receiver_status === "stopped") return "standby_cut_off";
  return replica?.replay_paused ? "replay_paused" : undefined;
}

/** Null where it is not known. */
export function lagSecondsOf(source: Lagging, tableLagSeconds = 0): number | null {
  return whyLagIsUnknown(source) ? null : measuredLagSeconds(source, tableLagSeconds);
}
