/**
 * A table's first copy. The transaction that shows its rows also stores its offset, so after a crash a table is either whole
 * and known to be, or not there. One that was filled under a hidden name takes its own in that transaction.
 */
import { analyze } from "../../../destination/staging";
import { TransientError, messageOf, type Problem } from "../../../domain/problem";
import type { ExportEvent } from "../../../export/events";
import { altersSharedObject } from "../../../export/plan";
import type { Baseline } from "../../../export/record";
import { isChangingSchema } from "../../../export/status";
import { hasRows } from "../../../postgres/own-rows";
import { sqlStateOf } from "../../../postgres/sqlstate";
import { finishTable } from "../../../schema/ddl/create-table";
import { describeWithheld, dropWithheldChecks } from "../../../schema/ddl/withheld-checks";
import { readTargets } from "../../../schema/read/target";
import { Stopped, judgeError } from "../../common/errors";
import { inspectTables } from "../../ledger/inspect";
import { recordEvents } from "../../ledger/scope";
import { awaitsSuccessor } from "../../ledger/successors";
import type { OpenTable } from "../../snapshot/shared-snapshot";
import type { CopyContext } from "../context";
import { outlastLocks } from "../lock-waits";
import type { Claims } from "../names/claims";
import { refuseSecondParent } from "../names/parent-names";
import { chooseNames } from "../names/stand-ins";
import { fillExisting, fillNew, type Filled, type Filling } from "./fill-table";
import { createNamedObjects, isUnknownName } from "./named-objects";
import { reveal } from "./reveal";
import type { Slice } from "./slice";

/** These are in the way of any rows. */
const NOT_OF_ROWS: readonly Problem["code"][] = ["cannot_reshape", "destination_not_empty"];

/** A table whose row type a column has would otherwise be created twice: as that type, and by its own copy. */
function awaitTablesItNeeds({ ledger }: CopyContext, { prerequisites }: Baseline["destination"]): void {
  const code = "waiting_for_table";
  const needed = prerequisites
    .flatMap(({ table, oid }) => (table ? (ledger.exportOf(oid) ?? []) : []))
    .find(({ record, obstacle }) => record.state.name === "pending" && obstacle?.code !== code);
  if (needed)
    throw new TransientError({
      code,
      message: `The table needs ${needed.name}.`,
      hint: "It is copied after that one.",
    });
}

/** A new table needs no approval, but must not make a part of another's change that does. */
async function awaitApprovals(context: CopyContext, own: Baseline): Promise<void> {
  if (context.definition.schema_changes !== "hold") return;
  const sharing = context.ledger.exports.filter(
    ({ record: { baseline, state } }) =>
      baseline &&
      state.name !== "dropped" &&
      // A stand-in has its parents' former names in the destination.
      (altersSharedObject(own.destination, baseline.destination) ||
        altersSharedObject(own.definition, baseline.definition)),
  );
  await inspectTables(context, sharing);
  // One that waits for its successor has been approved, and has made that part.
  const waiting = sharing.find((other) => isChangingSchema(other.record) && !awaitsSuccessor(other));
  if (waiting)
    throw new TransientError({
      code: "waiting_for_table",
      message: `The table needs a part of the schema change of ${waiting.name}.`,
      hint: "It is copied once that has been approved.",
    });
}

/** Fills a table with values such as `regclass`, which may name a table that is still to be copied, or a view of one. */
async function fillNaming<Result>(
  { context, table, loader }: Slice,
  source: OpenTable,
  fill: () => Promise<Result>,
): Promise<Result> {
  const code = "waiting_for_named_table";
  const mayCome = context.ledger.exports.some(
    (other) => other !== table && other.record.state.name === "pending" && other.obstacle?.code !== code,
  );
  await createNamedObjects(source, source.measure.namingValues, loader);
  return fill().catch((error: unknown) => {
    if (!mayCome || !isUnknownName(error)) throw error;
    throw new TransientError({ code, message: messageOf(error), hint: "The table is copied again after the others." });
  });
}

/** Gives null where the table needs another slice. */
export async function copyTable(slice: Slice, claims: Claims): Promise<true | null> {
  const { context, shared, table, loader, controller } = slice;
  const { filling, isStandIn } = await shared.open(table, controller, async (opened) => {
    const { baseline, isStandIn } = await chooseNames(context, loader, table, opened.baseline);
    const source = { ...opened, baseline };
    const { destination: definition } = baseline;
    await awaitApprovals(context, baseline);
    const replaces = await claims.secure(loader, table, definition);
    const [target] = replaces ? [] : await readTargets(loader, [definition]);
    if (!target) awaitTablesItNeeds(context, definition);
    // A table that is to be refused for its rows is left as it is.
    if (
      definition.withheldChecks &&
      !(target && table.record.existingRows === "refuse" && (await hasRows(loader, target)))
    )
      await dropWithheldChecks(loader, definition);
    const fill = (): Promise<Filling> =>
      target ? fillExisting(slice, source, target) : fillNew(slice, source, replaces);
    return {
      filling: await (source.measure.namingValues.length > 0 ? fillNaming(slice, source, fill) : fill()),
      isStandIn,
    };
  });
  if (!filling) return null;
  try {
    const filled = await filling();
    if (filled === "merge") await context.ledger.update(loader, () => ({ events: [[table, { type: "found_rows" }]] }));
    else await show(slice, filled, isStandIn);
    return true;
  } catch (error) {
    // Its relatives must change first, and they may be waiting for it.
    if (judgeError(error).problem.code === "waiting_for_relatives")
      table.misfits = context.ledger.exports.some(awaitsSuccessor);
    // The user may correct a row upstream, which only a new copy would have.
    if (!controller.signal.aborted && mayBeOfRows(error))
      await recordEvents(context, [[table, { type: "copy_dropped", cause: judgeError(error).problem.message }]]);
    throw error;
  }
}

function mayBeOfRows(error: unknown): boolean {
  const { problem, retry } = judgeError(error);
  // Class 42 is of names and privileges.
  return (
    !(error instanceof Stopped) &&
    retry !== "soon" &&
    !NOT_OF_ROWS.includes(problem.code) &&
    !sqlStateOf(error)?.startsWith("42")
  );
}

async function show(slice: Slice, filled: Filled, isStandIn: boolean): Promise<void> {
  const { context: session, shared, table, loader, controller: copy } = slice;
  const { baseline, offset, rows, created, kept = false, hidden, built } = filled;
  table.progress.phase = "index";
  const takeovers =
    hidden && (await reveal({ context: session, table, loader, copy }, baseline.destination, hidden, { built }));
  if (!hidden)
    await outlastLocks(loader, [table], async () => {
      if (created) await finishTable(loader, baseline.destination);
      if (!kept) await analyze(loader, baseline.destination);
    });
  if (created) await refuseSecondParent(session.ledger, loader, baseline.destination);
  const isArchive = shared.membershipOf(table).keepsRows;
  const event: ExportEvent = kept
    ? { type: "rows_kept", baseline }
    : { type: "copied", baseline, offset, rows, isArchive, isStandIn };
  await session.ledger.exclusively(() => {
    copy.signal.throwIfAborted();
    if (filled.stored && filled.stored !== table.record.copy) throw new Stopped();
    const { events = [], removed = [] } = takeovers?.entry() ?? {};
    return session.ledger.commit(loader, { events: [...events, [table, event]], removed, needsAllEvents: true });
  });
  await takeovers?.announce(loader);
  const withheld = baseline.destination.withheldChecks?.map(describeWithheld).join(", ");
  if (withheld)
    session.worker.addEvent({
      level: "info",
      code: "checks_withheld",
      table: table.name,
      message: `Left to the cutover, since a check that reads tables could refuse valid rows: ${withheld}.`,
    });
}
