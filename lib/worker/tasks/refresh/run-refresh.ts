import { TableFailure } from "../../../destination/apply/apply-changes";
import type { RefreshResult, TableRefresh } from "../../../domain/jobs/job";
import { TableError, type Problem } from "../../../domain/problem";
import type { RowDifference } from "../../../domain/source/report";
import { planOf } from "../../../export/states";
import { isArchive, isDueForRefresh } from "../../../export/status";
import { Stopped, judgeError } from "../../common/errors";
import { culpritOf } from "../../ledger/culprit";
import type { Export, Task } from "../../ledger/export";
import { cleanUp, dropCopies } from "../clean-up";
import type { RefreshContext } from "../context";
import { Permit } from "../schema-change/permit";
import { Refresh, type RefreshOrder } from "./refresh";
import type { Refreshed } from "./staged";

const KEPT_ROWS_HINT =
  "Rows that the table keeps may not fit the upstream's. Correct them or drop what is in the way, and it goes on by itself. A refresh that you ask for deletes them.";

export const REFRESH_STOPPED: Problem = {
  code: "interrupted",
  message: "The refresh was stopped before it had changed any table.",
  hint: "Tidemark starts another for the tables that still need one.",
};

/** An event is no place for the DDL of a large table. The job has all of it. */
const DDL_CHARS_MAX = 2000;

export function refreshResult(
  tables: readonly Export[],
  reports: readonly TableRefresh[],
  preview: boolean,
): RefreshResult {
  const rows = reports.map(({ inserted, updated, deleted, changes, ddl }, place) => ({
    table: tables[place]?.name ?? "",
    inserted,
    updated,
    deleted,
    ...(ddl && { changes, ddl }),
  }));
  const total = (kind: keyof RowDifference): number => rows.reduce((sum, row) => sum + row[kind], 0);
  return { preview, inserted: total("inserted"), updated: total("updated"), deleted: total("deleted"), tables: rows };
}

/** As a job shows it. */
export function refreshFailure(error: unknown, tables: readonly Export[]): Problem {
  const [{ problem }, culprit] = [judgeError(error), culpritOf(error, tables)];
  return culprit ? { ...problem, message: `${culprit.name}: ${problem.message}` } : problem;
}

function announce({ worker }: RefreshContext, { name: table }: Export, refreshed: Refreshed): void {
  const { inserted, updated, deleted, kept, changes = [], ddl } = refreshed;
  if (ddl) {
    const ran = ddl.join("; ");
    const shown = ran.length > DDL_CHARS_MAX ? `${ran.slice(0, DDL_CHARS_MAX)}…` : ran;
    const message = [...changes, `Followed by a refresh, which ran: ${shown}.`].join(" ");
    worker.addEvent({ level: "info", code: "schema_followed", table, message });
  }
  const surplus = kept > 0 ? ` Kept, though the upstream lacks them: ${kept}.` : "";
  const message = `Refreshed: ${inserted} rows inserted, ${updated} updated, ${deleted} deleted.${surplus}`;
  worker.addEvent({ level: "info", code: "table_refreshed", table, message });
}

/** Runs a refresh and cleans up after it, whatever came of it. Gives each table's counts, in order. */
export async function runRefresh(context: RefreshContext, order: RefreshOrder, task: Task): Promise<Refreshed[]> {
  const { worker, connections } = context;
  const { tables, preview } = order;
  const savesRows = tables.some(({ record }) => record.savesRows || isArchive(record));
  // A user who asks for a refresh asks for the upstream's present definition.
  const unasked = task.job?.isAutomatic ? tables.filter(({ record }) => record.baseline) : [];
  const permit = new Permit(context, new Map(unasked.map((table) => [table, planOf(table.state)])));
  try {
    const merged = await new Refresh(context, order, task, permit).run();
    const spent = tables.filter(({ record }) => preview && !isDueForRefresh(record));
    if (spent.length > 0) await dropCopies(context, spent, null);
    for (const [place, table] of preview ? [] : tables.entries()) {
      table.refusal.haltedBy = null;
      if (merged[place]) announce(context, table, merged[place]);
    }
    // The next session reads them anyway, so a failure here must not pass for the refresh's.
    if (savesRows && !preview)
      await connections.writers
        .use(context.signal, (writer) => worker.readSavedRows(writer))
        .catch((error: unknown) => {
          context.fail(error);
        });
    return merged;
  } catch (error) {
    await permit.recordChanges();
    throw error;
  } finally {
    for (const table of tables) table.obstacle = null;
    // What is left is cleaned up by a task of its own.
    await cleanUp(context, tables).catch(() => undefined);
  }
}

/** For a refresh that Tidemark has decided on. Each attempt is a job, which ends with it. */
export async function runAutomaticRefresh(
  context: RefreshContext,
  order: RefreshOrder,
  task: Task,
): Promise<Refreshed[]> {
  const { worker } = context;
  const { tables, preview, deletesKeptRows } = order;
  if (preview) return runRefresh(context, order, task);
  const keeping = !deletesKeptRows && tables.some(({ record }) => record.keepsRows) && ({ keep_rows: true } as const);
  const id = worker.openJob({ tables: tables.map(({ name }) => name), preview, automatic: true, ...keeping });
  task.job = { id, isAutomatic: true };
  try {
    const merged = await runRefresh(context, order, task);
    worker.updateJob(id, { status: "succeeded", result: refreshResult(tables, merged, preview) });
    return merged;
  } catch (thrown) {
    const { signal } = task.controller;
    const error = withKeptRowsHint(signal.aborted ? signal.reason : thrown, tables);
    // A merge's commit may have gone through unanswered, which the next session finds out.
    if (context.signal.aborted && tables[0]?.progress.phase === "merge") throw error;
    worker.updateJob(id, {
      status: "failed",
      error: error instanceof Stopped ? (error.problem ?? REFRESH_STOPPED) : refreshFailure(error, tables),
    });
    throw error;
  }
}

function withKeptRowsHint(error: unknown, tables: readonly Export[]): unknown {
  const [{ problem, retry }, culprit] = [judgeError(error), culpritOf(error, tables)];
  if (!culprit?.record.keepsRows || retry !== "slowly" || problem.code === "invalid_rule") return error;
  return new TableFailure(culprit, new TableError({ ...problem, hint: KEPT_ROWS_HINT }, { cause: error }));
}
