/** One attempt to follow the schema change of related tables: ask for approval, change them in place, or order a refresh. */
import { readApprovals } from "../../../destination/progress/approvals";
import { TransientError, type Problem } from "../../../domain/problem";
import type { ExportRecord } from "../../../export/record";
import { quoteIdentifiers } from "../../../postgres/quote";
import { sqlStateOf } from "../../../postgres/sqlstate";
import { hasSameColumns } from "../../../schema/diff/in-place";
import { redefinedBetween } from "../../../schema/read/redefinitions";
import { judgeTableError, schemaChanged } from "../../common/errors";
import type { Export } from "../../ledger/export";
import { holdTables } from "../../ledger/hold-tables";
import { announceTrouble, culpritOf } from "../../ledger/holding";
import { inspectTables } from "../../monitors/catalog/inspect";
import type { Session } from "../../runtime/session";
import { reachPosition } from "../../stream/reach-position";
import { REST_TO_WORK_RATIO } from "../copy/load-round";
import { startTask } from "../tasks";
import { changeKey, digestOf, examine, type Examined } from "./examine";
import { changeInPlace, findDestinationObstacle } from "./in-place";
import { relativesOf } from "./relatives";

export const RESHAPE_RETRY = { firstMs: 100, longestMs: 5000 };
/** SQLSTATEs of a value or a row that the table refuses. */
const REFUSES_ROWS = /^2[23]/;

export function isWaiting({ isReshaping, goneAt }: Export): boolean {
  return isReshaping && goneAt === null;
}

/** Changes the records of those tables that are still waiting for their schema change. */
function record(session: Session, changes: readonly (readonly [Export, Partial<ExportRecord>])[]): Promise<void> {
  return session.connections.writers.use(session.signal, (writer) =>
    session.ledger.update(writer, () => ({
      changes: changes.filter(([table]) => isWaiting(table)),
    })),
  );
}

/** Holds the tables unless their change is approved, or is nothing that could be shown. */
async function holdForApproval(session: Session, examined: readonly Examined[]): Promise<boolean> {
  if (session.definition.schema_changes !== "hold" || examined.every(({ sentences }) => sentences.length === 0))
    return false;
  const keyOf = ({ from, to }: Examined): string => changeKey(from.shape, to.shape);
  // A redefinition leaves no trace in the table's shape.
  const digestsOf = ({ to }: Examined): string[] =>
    to.definition.prerequisites.flatMap(({ digest }) => digest ?? []).sort();
  const id = digestOf(
    examined
      .map((one) => [one.table.id, String(one.table.record.offset), keyOf(one), ...digestsOf(one)].join(" "))
      .sort(),
  );
  const approved = await session.connections.writers.use(session.signal, (writer) =>
    readApprovals(writer, session.ledger.fence.sourceId),
  );
  if (approved.has(id)) return false;

  const method = examined.some(({ obstacle }) => obstacle) ? "refresh" : "in_place";
  const news = examined.filter(({ table }) => table.record.proposal?.id !== id);
  const problemOf = ({ sentences }: Examined): Problem => ({
    ...schemaChanged(sentences.length > 0 ? sentences : ["The table changes together with a relative."]),
    hint: "Review the DDL and approve it. The table's changes are parked until then.",
  });
  await record(
    session,
    examined.map((one) => {
      const change = { table: one.table.name, changes: one.sentences, ddl: one.ddl, method } as const;
      return [one.table, { status: "held", error: problemOf(one), proposal: { id, key: keyOf(one), change } }];
    }),
  );
  for (const one of news) announceTrouble(session, one.table, problemOf(one));
  return true;
}

/** Each side computes them as it writes a row, and the two sides did not get the new definition at the same row. */
function warnOfGeneratedColumns({ worker }: Session, examined: readonly Examined[]): void {
  for (const { table, from, to } of examined) {
    const stored = to.definition.columns.filter(({ generated }) => generated === "stored").map(({ name }) => name);
    const redefined = redefinedBetween(from.definition, to.definition).map(({ description }) => description);
    if (stored.length === 0 || redefined.length === 0) continue;
    worker.addEvent({
      level: "warning",
      code: "generated_may_differ",
      table: table.name,
      message: `Redefined upstream: ${redefined.join(", ")}. Stored generated columns that depend on this may now differ between the two sides: ${quoteIdentifiers(stored)}. Verify the table. A refresh computes them again in the destination. For the upstream's, set a column that they read to itself.`,
    });
  }
}

const IDENTITY_CHANGED: Problem = {
  code: "identity_changed",
  message: "Tidemark gave the table REPLICA IDENTITY FULL, or took that back, so updates and deletes may be missing.",
  hint: "Tidemark refreshes it by itself.",
};

function refreshCause({ table, from, to, sentences, obstacle }: Examined, cause: string): Problem {
  if (sentences.length === 0 && from.shape.identity !== to.shape.identity) return IDENTITY_CHANGED;
  const verdict = `The table ${table.record.kept ? "needs a refresh" : "is refreshed"} because ${obstacle ?? cause}.`;
  return schemaChanged([...sentences, verdict]);
}

async function orderRefresh(session: Session, examined: readonly Examined[], cause: string): Promise<void> {
  await record(
    session,
    examined.map((one) => [
      one.table,
      { status: "held", needsRefresh: true, proposal: null, error: refreshCause(one, cause) },
    ]),
  );
  for (const one of examined) {
    const { code, message } = refreshCause(one, cause);
    session.worker.addEvent({
      level: one.table.record.kept ? "warning" : "info",
      code,
      table: one.table.name,
      message,
    });
  }
  warnOfGeneratedColumns(session, examined);
}

/** Columns change through a parent in all its partitions at once, so none of those may be written meanwhile. */
async function mustWaitForRelatives(session: Session, examined: readonly Examined[]): Promise<boolean> {
  for (const { table, to } of examined) table.name = to.shape.sqlName;
  const relatives = relativesOf(
    examined.map(({ table }) => table),
    session.ledger.exports,
  );
  await inspectTables(session, relatives);
  const changesColumns = examined.some(({ from, to }) => !hasSameColumns(from.shape, to.shape));
  return relatives.some(
    ({ isReshaping, goneAt, task, record: { needsRefresh } }) =>
      (isReshaping && goneAt === null) || (changesColumns && (goneAt !== null || (needsRefresh && task !== null))),
  );
}

async function follow(session: Session, tables: readonly Export[], signal: AbortSignal): Promise<void> {
  const { connections, worker } = session;
  const { examined, position } = await examine(session, tables, signal);
  if (await mustWaitForRelatives(session, examined)) {
    throw new TransientError({
      code: "waiting_for_relatives",
      message: "The table changes together with related tables, which are not ready.",
      hint: "Tidemark tries again by itself.",
    });
  }
  if (await holdForApproval(session, examined)) return;
  if (examined.some(({ obstacle }) => obstacle)) return orderRefresh(session, examined, "a related table must be");
  const obstacle = await connections.loaders.use(signal, (loader) => findDestinationObstacle(loader, examined));
  if (obstacle) return orderRefresh(session, examined, obstacle);

  await reachPosition(session, position, signal);
  try {
    await connections.loaders.use(signal, (loader) => changeInPlace(session, loader, { examined, position }, signal));
  } catch (error) {
    const { code, message } = judgeTableError(error).problem;
    const isRefused = REFUSES_ROWS.test(sqlStateOf(error) ?? "") && !tables.some((table) => table.record.kept);
    if (!isRefused && code !== "schema_changed" && code !== "incomplete_change") throw error;
    return orderRefresh(session, examined, `its changes could not be replayed (${message.replace(/\.$/, "")})`);
  }
  for (const { table, sentences } of examined) {
    Object.assign(table, { obstacle: null, haltedBy: null, catchUpGroup: tables.length > 1 ? tables[0]?.id : null });
    table.reshapeRetry.reset();
    const message = `${sentences.join(" ")} Followed in place, with no copy.`;
    if (sentences.length > 0) worker.addEvent({ level: "info", code: "schema_followed", table: table.name, message });
  }
  warnOfGeneratedColumns(session, examined);
}

async function recordFailure(
  session: Session,
  tables: readonly Export[],
  error: unknown,
  workedMs: number,
): Promise<void> {
  const { problem, isPassing } = judgeTableError(error);
  // Before the change is made, these only mean that upstream DDL got in between.
  const passes =
    isPassing ||
    problem.code === "table_dropped" ||
    (/^(42P01|3F000|XX000)$/.test(sqlStateOf(error) ?? "") && !culpritOf(error, tables));
  for (const table of tables) {
    table.reshapeRetry.later(RESHAPE_RETRY, passes ? 0 : workedMs * REST_TO_WORK_RATIO);
    table.obstacle = passes ? problem : null;
  }
  if (passes) return;
  await holdTables(session, tables, { ...problem, code: "cannot_reshape" }, (table, error) =>
    isWaiting(table) ? { status: "held", error, proposal: null } : {},
  );
}

export function startReshape(session: Session, tables: readonly Export[]): void {
  startTask(session, { kind: "reshape" }, tables, {
    run: ({ signal }) => follow(session, tables, signal),
    failed: (error, workedMs) => recordFailure(session, tables, error, workedMs),
  });
}
