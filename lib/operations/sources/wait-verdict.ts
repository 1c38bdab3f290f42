import { parseLsn, type Lsn } from "../../domain/lsn";
import { Refusal } from "../../domain/problem";
import type { ProblemCode } from "../../domain/problem-codes";
import type { StoredExport, StoredProgress } from "../../store/schema";
import { withPosition } from "../../store/sources/exports";
import { listOf } from "../wording";

/** Causes that stand until the user acts, unless the table is being refreshed. */
const HELD_FOR_THE_USER = new Set<ProblemCode | undefined>([
  "schema_changed",
  "publication_changed",
  "replication_loop",
]);

export interface WaitState {
  position: Lsn;
  progress: StoredProgress;
  /** Of the exports waited for, at least those that are not settled. */
  exports: readonly StoredExport[];
  /** Tables that a running job is to refresh, among those waited for. */
  refreshing: ReadonlySet<string>;
}

/** What is still awaited, or null once all is in the destination. Refuses where only a user's action can help. */
export function stillAwaited({ position, progress, exports, refreshing }: WaitState): string | null {
  const behind = new Map([...refreshing].map((table) => [table, "refreshing"]));
  for (const stored of exports) {
    const { table, status, error, ...entry } = withPosition(stored, progress);
    if (status === "dropped" || behind.has(table)) continue;
    if (entry.refreshing) behind.set(table, error ? `refreshing: ${error.message}` : "refreshing");
    else if (status === "failed" || (status === "held" && HELD_FOR_THE_USER.has(error?.code)))
      throw new Refusal(409, {
        code: status === "held" ? "table_held" : "table_failed",
        message: `${table} ${status === "held" ? "is held" : "has failed"}${error ? ` (${error.code}): ${error.message}` : "."}`,
        hint: error?.hint ?? "Refresh the table, or remove it from the source.",
      });
    else if (status !== "streaming" || !entry.snapshot_committed)
      behind.set(table, error ? `${status}: ${error.message}` : status);
    else if (stored.position && parseLsn(entry.offset_committed) < position)
      behind.set(table, `at ${entry.offset_committed}`);
  }
  if (behind.size > 0) return listOf([...behind].map(([table, state]) => `${table} (${state})`));
  return parseLsn(progress.offset_committed) < position ? `the stream, which is at ${progress.offset_committed}` : null;
}
