import type { RefreshResult } from "../../domain/job";
import type { RowDifference } from "../../domain/report";
import { judgeTableError } from "../errors";
import type { Export } from "../export";
import { holdTables } from "../hold-tables";
import { culpritOf } from "../holding";
import type { Session } from "../session";
import { FAILED_RETRY, PASSING_RETRY, REST_TO_WORK_RATIO } from "../snapshot/load-round";
import { cleanUp, startTask } from "../tasks";
import { Refresh, type RefreshOrder } from "./refresh";

const STALE_REFRESH_MS_MIN = 60_000;
/** Refreshing an append-only table that keeps changing takes at most a tenth of the time. */
const STALE_REST_TO_WORK_RATIO = 9;

export function refreshResult(
  tables: readonly Export[],
  differences: readonly RowDifference[],
  preview: boolean,
): RefreshResult {
  const rows = differences.map(({ inserted, updated, deleted }, place) => ({
    table: tables[place]?.name ?? "",
    inserted,
    updated,
    deleted,
  }));
  const total = (kind: keyof RowDifference): number => rows.reduce((sum, row) => sum + row[kind], 0);
  return { preview, inserted: total("inserted"), updated: total("updated"), deleted: total("deleted"), tables: rows };
}

/** Runs a refresh and cleans up after it, whatever came of it. */
export async function runRefresh(
  session: Session,
  order: RefreshOrder,
  controller: AbortController,
): Promise<RefreshResult> {
  const { tables, preview } = order;
  const startedAtMs = performance.now();
  try {
    const result = refreshResult(tables, await new Refresh(session, order, controller).run(), preview);
    if (preview) return result;
    const restMs = Math.max(STALE_REFRESH_MS_MIN, (performance.now() - startedAtMs) * STALE_REST_TO_WORK_RATIO);
    for (const table of tables) {
      if (table.looksStale) table.staleRefreshAtMs = performance.now() + restMs;
      table.wantsMerge = table.looksStale = false;
      table.haltedBy = null;
      table.copyRetry.reset();
      table.drainRetry.reset();
    }
    for (const { table, inserted, updated, deleted } of result.tables) {
      const message = `Refreshed: ${inserted} rows inserted, ${updated} updated, ${deleted} deleted.`;
      session.worker.addEvent({ level: "info", code: "table_refreshed", table, message });
    }
    return result;
  } finally {
    for (const table of tables) Object.assign(table, { isCapturing: false, obstacle: null });
    // What is left is cleaned up by a task of its own.
    await cleanUp(session, tables).catch(() => undefined);
  }
}

async function recordFailure(
  session: Session,
  tables: readonly Export[],
  error: unknown,
  workedMs: number,
): Promise<void> {
  const { problem, isPassing } = judgeTableError(error);
  const culprit = culpritOf(error, tables);
  // The others are tried again at once, without the table that stopped them.
  for (const table of culprit ? [culprit] : tables) {
    if (isPassing) table.copyRetry.later(PASSING_RETRY);
    else table.copyRetry.later(FAILED_RETRY, workedMs * REST_TO_WORK_RATIO);
    table.obstacle = { ...problem, message: `The refresh did not finish: ${problem.message}` };
    // The object in the way, and no longer the change itself, is why the table is held.
    if (problem.code === "cannot_reshape" && table.record.needsRefresh)
      await holdTables(session, [table], problem, () => ({ error: problem }));
    if (isPassing || !table.wantsMerge) continue;
    table.wantsMerge = false;
    table.obstacle = null;
    await holdTables(session, [table], problem);
  }
}

/** A refresh that Tidemark decided on by itself. */
export function startOwnRefresh(session: Session, tables: readonly Export[]): void {
  startTask(session, { kind: "refresh" }, tables, {
    run: async (controller) => {
      await runRefresh(session, { tables, preview: false, jobId: null, onPhase: () => undefined }, controller);
    },
    failed: (error, workedMs) => recordFailure(session, tables, error, workedMs),
  });
}
