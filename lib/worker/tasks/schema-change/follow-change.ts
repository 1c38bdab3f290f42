/** One attempt to follow the schema change of related tables: ask for approval, change them in place, or order a refresh. */
import { TableError, TransientError, type Problem } from "../../../domain/problem";
import { sentencesOf } from "../../../export/plan";
import type { Gap } from "../../../export/states";
import { isChangingSchema } from "../../../export/status";
import { quoteIdentifiers } from "../../../postgres/quote";
import { refusesRows, sqlStateOf } from "../../../postgres/sqlstate";
import { hasSameColumns } from "../../../schema/diff/in-place";
import { redefinedBetween } from "../../../schema/read/redefinitions";
import { Stopped, judgeError, needsRemedy, schemaChanged } from "../../common/errors";
import { culpritOf } from "../../ledger/culprit";
import type { Export } from "../../ledger/export";
import { inspectTables } from "../../ledger/inspect";
import { recordEvents } from "../../ledger/scope";
import type { SchemaChangeContext } from "../context";
import { awaitSighting } from "../names/former-names";
import { awaitWholeFamily } from "../names/stand-ins";
import { awaitedSuccessors } from "../names/successors";
import { seekApproval, type Plans } from "./approval";
import { examine, type Examined } from "./examine";
import { changeInPlace, prepareChange } from "./in-place";
import { Permit } from "./permit";
import { relativesOf } from "./relatives";

/** Each side computes them as it writes a row, and the two sides did not get the new definition at the same row. */
function warnOfGeneratedColumns({ worker }: SchemaChangeContext, examined: readonly Examined[]): void {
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

function gapFor(one: Examined, reason: string): Gap {
  const sentences = sentencesOf(one);
  if (sentences.length === 0 && one.from.shape.identity !== one.to.shape.identity)
    return { cause: "own_step", problem: IDENTITY_CHANGED };
  const verdict = `The table ${one.table.record.kept ? "needs a refresh" : "is refreshed"} because ${reason}.`;
  return { cause: "missed", problem: schemaChanged([...sentences, verdict]) };
}

async function orderRefresh(
  context: SchemaChangeContext,
  examined: readonly Examined[],
  reason: string,
  plans: Plans,
): Promise<void> {
  await recordEvents(
    context,
    examined.map((one) => {
      const plan = plans.get(one.table) ?? null;
      return [one.table, { type: "refresh_ordered", gap: gapFor(one, one.obstacle ?? reason), plan }];
    }),
  );
  warnOfGeneratedColumns(context, examined);
}

/** Columns change through a parent in all its partitions at once, so none of those may be written meanwhile. */
async function awaitRelatives(context: SchemaChangeContext, examined: readonly Examined[]): Promise<void> {
  for (const { table, to } of examined) table.upstream.name = to.shape.sqlName;
  const relatives = relativesOf(
    examined.map(({ table }) => table),
    context.ledger.exports,
  );
  await inspectTables(context, relatives);
  const changesColumns = examined.some(({ from, to }) => !hasSameColumns(from.shape, to.shape));
  const isWritten = ({ state, task }: Export): boolean =>
    state.name === "dropping" || (state.name === "needs_refresh" && task !== null);
  if (relatives.some((table) => isChangingSchema(table.record) || (changesColumns && isWritten(table))))
    throw new TransientError({
      code: "waiting_for_relatives",
      message: "The table changes together with related tables, which are not ready.",
      hint: "Tidemark tries again by itself.",
    });
}

function permitFor(context: SchemaChangeContext, examined: readonly Examined[], plans: Plans): Permit {
  return new Permit(context, new Map(examined.map(({ table }) => [table, plans.get(table) ?? null])));
}

/** A refresh would wait in the same way, but with a new snapshot and a failed job for each try. */
async function awaitSuccessors(
  context: SchemaChangeContext,
  examined: readonly Examined[],
  plans: Plans,
  signal: AbortSignal,
): Promise<void> {
  if (awaitedSuccessors(context.ledger, examined).length === 0) return;
  const permit = permitFor(context, examined, plans);
  try {
    await context.connections.loaders.use(signal, (loader) => prepareChange(context, loader, examined, permit));
  } finally {
    await permit.recordChanges();
  }
}

/** Gives why the tables must be refreshed after all, or null once they are changed. */
async function tryInPlace(
  context: SchemaChangeContext,
  examination: Awaited<ReturnType<typeof examine>>,
  plans: Plans,
  signal: AbortSignal,
): Promise<string | null> {
  const { examined, position } = examination;
  const permit = permitFor(context, examined, plans);
  await context.stream.reach(position, signal);
  try {
    await context.connections.loaders.use(signal, (loader) => changeInPlace(context, loader, examination, permit));
  } catch (error) {
    await permit.recordChanges();
    const { problem } = judgeError(error);
    const isRefused = refusesRows(error) && !examined.some(({ table }) => table.record.kept);
    if (signal.aborted || !(isRefused || needsRemedy(problem))) throw error;
    return `its changes could not be replayed (${problem.message.replace(/\.$/, "")})`;
  }
  for (const one of examined) {
    one.table.refusal.haltedBy = null;
    const sentences = sentencesOf(one);
    const message = `${sentences.join(" ")} Followed in place, with no copy.`;
    if (sentences.length > 0)
      context.worker.addEvent({ level: "info", code: "schema_followed", table: one.table.name, message });
  }
  warnOfGeneratedColumns(context, examined);
  return null;
}

async function follow(context: SchemaChangeContext, tables: readonly Export[], signal: AbortSignal): Promise<void> {
  awaitWholeFamily(context.ledger, tables);
  const examination = await examine(context, tables, signal);
  const { examined } = examination;
  await awaitSighting(context, examined);
  await awaitRelatives(context, examined);
  const approve = async (reason: string | null): Promise<Plans | null> =>
    context.definition.schema_changes === "hold" ? seekApproval(context, examined, reason, signal) : new Map();

  const known = examined.some(({ obstacle }) => obstacle) ? "a related table must be" : null;
  const plans = await approve(known);
  if (!plans) return;
  await awaitSuccessors(context, examined, plans, signal);
  const planned = [...plans.values()][0]?.refreshReason ?? known;
  if (planned !== null) return orderRefresh(context, examined, known ?? planned, plans);

  const found = await tryInPlace(context, examination, plans, signal);
  const fallback = found === null ? null : await approve(found);
  if (found !== null && fallback) await orderRefresh(context, examined, found, fallback);
}

export async function followChange(
  context: SchemaChangeContext,
  tables: readonly Export[],
  signal: AbortSignal,
): Promise<void> {
  try {
    await follow(context, tables, signal);
  } catch (error) {
    const { problem, retry } = judgeError(error);
    if (error instanceof Stopped || retry !== "slowly") throw error;
    // Before the change is made, these only mean that upstream DDL got in between.
    const isOvertaken =
      problem.code === "table_dropped" ||
      (/^(42P01|3F000|XX000)$/.test(sqlStateOf(error) ?? "") && !culpritOf(error, tables));
    throw isOvertaken ? new TransientError(problem) : new TableError({ ...problem, code: "cannot_reshape" });
  }
}
