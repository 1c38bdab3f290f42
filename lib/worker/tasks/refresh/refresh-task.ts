import type { MergeCounts } from "../../../destination/merge";
import type { RefreshResult } from "../../../domain/jobs/job";
import type { RowDifference } from "../../../domain/source/report";
import { judgeTableError } from "../../common/errors";
import type { Export } from "../../ledger/export";
import { holdTables } from "../../ledger/hold-tables";
import { culpritOf } from "../../ledger/holding";
import type { Session } from "../../runtime/session";
import { FAILED_RETRY, PASSING_RETRY, REST_TO_WORK_RATIO } from "../copy/load-round";
import { cleanUp, startTask } from "../tasks";
import { Refresh, type RefreshOrder } from "./refresh";

const KEPT_ROWS_HINT =
  "Rows that the table keeps may not fit the upstream's. Correct them or drop what is in the way, and it goes on by itself. A refresh that you ask for deletes them.";

/** After so many in a row, even a failure that should pass by itself is shown as the table's error. */
const PASSING_FAILURES_MAX = 5;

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

function describeMerge({ inserted, updated, deleted, kept }: MergeCounts): string {
  const surplus = kept > 0 ? ` Kept, though the upstream lacks them: ${kept}.` : "";
  return `Refreshed: ${inserted} rows inserted, ${updated} updated, ${deleted} deleted.${surplus}`;
}

/** Runs a refresh and cleans up after it, whatever came of it. Gives each table's counts, in the order's order. */
export async function runRefresh(
  session: Session,
  order: RefreshOrder,
  controller: AbortController,
): Promise<MergeCounts[]> {
  const { worker, connections } = session;
  const { tables, preview } = order;
  const savesRows = tables.some(({ record, isArchive }) => record.savesRows || isArchive);
  try {
    const merged = await new Refresh(session, order, controller).run();
    if (preview) return merged;
    for (const [place, table] of tables.entries()) {
      table.wantsMerge = false;
      table.haltedBy = null;
      table.copyRetry.reset();
      table.drainRetry.reset();
      const counts = merged[place];
      if (counts)
        worker.addEvent({ level: "info", code: "table_refreshed", table: table.name, message: describeMerge(counts) });
    }
    // The next session reads them anyway, so a failure here must not pass for the refresh's.
    if (savesRows)
      await connections.writers
        .use(session.signal, (writer) => worker.readSavedRows(writer))
        .catch((error: unknown) => {
          session.fail(error);
        });
    return merged;
  } finally {
    for (const table of tables) Object.assign(table, { isCapturing: false, obstacle: null });
    // What is left is cleaned up by a task of its own.
    await cleanUp(session, tables).catch(() => undefined);
  }
}

/** Whether the refresh's failure may stand as why the table is held. Some causes decide its fate, or explain that failure. */
function mayReplaceCause({ record: { needsRefresh, kept, error }, isArchive }: Export): boolean {
  const lasting = ["replication_loop", "undecodable_change", ...(isArchive ? ["parked_limit"] : [])];
  return needsRefresh && !kept && !lasting.includes(error?.code ?? "");
}

async function recordFailure(
  session: Session,
  tables: readonly Export[],
  error: unknown,
  workedMs: number,
): Promise<void> {
  const verdict = judgeTableError(error);
  const { isPassing } = verdict;
  const culprit = culpritOf(error, tables);
  const problem =
    culprit?.record.keepsRows && !isPassing ? { ...verdict.problem, hint: KEPT_ROWS_HINT } : verdict.problem;
  // The others are tried again at once, without the table that stopped them.
  for (const table of culprit ? [culprit] : tables) {
    if (isPassing) table.copyRetry.later(PASSING_RETRY);
    else table.copyRetry.later(FAILED_RETRY, workedMs * REST_TO_WORK_RATIO);
    table.obstacle = { ...problem, message: `The refresh did not finish: ${problem.message}` };
    const lasts = !isPassing || table.copyRetry.failures >= PASSING_FAILURES_MAX;
    if (lasts && mayReplaceCause(table))
      await holdTables(session, [table], problem, (held) => (mayReplaceCause(held) ? { error: problem } : {}));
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
      await runRefresh(
        session,
        { tables, preview: false, deletesKeptRows: false, jobId: null, onPhase: () => undefined },
        controller,
      );
    },
    failed: (error, workedMs) => recordFailure(session, tables, error, workedMs),
  });
}
