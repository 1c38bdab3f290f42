/** How much WAL a source that is not advancing may keep in its upstream. No I/O. */
import { formatBytes } from "../../domain/format";
import { GIB } from "../../domain/limits";
import type { Problem } from "../../domain/problem";
import type { Definition } from "../../domain/source/definition";
import type { SourceStatus, UpstreamReport } from "../../domain/source/report";

const DEFAULT_BYTES_MIN = 10 * GIB;
/** A source that is catching up stalls for a moment at each restart of a server or of its worker. */
export const STALLED_SECONDS_MIN = 30;

/** By default it is where copying the tables again costs less than reading the WAL. */
export function walBytesMaxOf(
  { wal_bytes_max }: Pick<Definition, "wal_bytes_max">,
  upstream: Pick<UpstreamReport, "table_bytes"> | null | undefined,
): number | null {
  return wal_bytes_max === "auto" ? Math.max(DEFAULT_BYTES_MIN, upstream?.table_bytes ?? 0) : wal_bytes_max;
}

export interface WalStanding {
  status: SourceStatus;
  /** For how long it has been seen stopped at one position. */
  stillSeconds: number;
  upstream: Pick<UpstreamReport, "retained_wal_bytes" | "table_bytes">;
  /** Rows that the upstream inserts and deletes in a gap would never reach it. */
  isArchive: boolean;
}

/** The failure of a source that is to give up its slot; null while it may keep it. */
export function walLimitProblem(
  definition: Pick<Definition, "wal_bytes_max">,
  { status, stillSeconds, upstream, isArchive }: WalStanding,
): Problem | null {
  const [bytes, bytesMax] = [upstream.retained_wal_bytes ?? 0, walBytesMaxOf(definition, upstream)];
  const isStopped =
    status === "paused" || status === "failed" || (status === "stalled" && stillSeconds >= STALLED_SECONDS_MIN);
  if (!isStopped || bytesMax === null || bytes <= bytesMax) return null;
  if (isArchive && definition.wal_bytes_max === "auto") return null;
  return {
    code: "wal_limit",
    message: `The source was ${status} and kept ${formatBytes(bytes)} of WAL in the upstream, past its limit of ${formatBytes(bytesMax)}, so it gave up its slot.`,
    hint: "Recover the source, which refreshes every table onto a new slot. wal_bytes_max sets the limit.",
  };
}
