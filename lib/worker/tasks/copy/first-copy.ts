/**
 * A table's first copy. No reader ever finds it part-filled: a new table is created and filled in one transaction, or
 * filled in parallel under a hidden name, and an existing empty one is filled in one transaction. The transaction that
 * shows the rows also stores the table's offset, so after a crash a table is either whole and known to be, or not there.
 * One that replaces another table is always filled under a hidden name, and takes its own in that transaction.
 */
import { lockForMerge } from "../../../destination/merge";
import { withFormerLabels } from "../../../destination/progress/enum-labels";
import { findReaders } from "../../../destination/readers";
import { dropScratchTables, hiddenTableOf } from "../../../destination/scratch-tables";
import { analyze, renameTable } from "../../../destination/staging";
import { TableError, TransientError, messageOf } from "../../../domain/problem";
import type { ExportEvent } from "../../../export/events";
import { altersSharedObject } from "../../../export/plan";
import type { Baseline } from "../../../export/record";
import { isChangingSchema } from "../../../export/status";
import type { Connection } from "../../../postgres/connection";
import { hasRows } from "../../../postgres/own-rows";
import type { QualifiedName } from "../../../postgres/quote";
import { hidesData } from "../../../rules/restriction";
import { createTable, finishTable } from "../../../schema/ddl/create-table";
import { createPrerequisites } from "../../../schema/ddl/prerequisites";
import { describeWithheld, dropWithheldChecks } from "../../../schema/ddl/withheld-checks";
import { readTargets } from "../../../schema/read/target";
import type { TargetTable } from "../../../schema/read/types";
import { pause } from "../../common/waiting";
import { checkTargetCompatible } from "../../ledger/compatibility";
import type { Export } from "../../ledger/export";
import { inspectTables } from "../../ledger/inspect";
import type { OpenTable, SharedSnapshot } from "../../snapshot/shared-snapshot";
import type { CopyContext } from "../context";
import { outlastLocks } from "../lock-waits";
import type { Claims } from "../names/claims";
import { refuseSecondParent } from "../names/parent-names";
import { chooseNames } from "../names/stand-ins";
import { awaitsSuccessor } from "../names/successors";
import { RowCopy, isWorthRanges } from "./copy-rows";
import { createNamedObjects, isUnknownName } from "./named-objects";
import { retryReplacing, reveal } from "./reveal";

interface FirstCopy {
  context: CopyContext;
  shared: SharedSnapshot;
  claims: Claims;
  table: Export;
  loader: Connection;
  copy: AbortController;
}

const READER_POLL_MS = 100;

/** The rows are in. Unless they came in ranges, the transaction that will show them is open. */
interface Filled {
  baseline: Baseline;
  rows: number;
  created: boolean;
  kept?: boolean;
  inRanges?: boolean;
  hidden?: QualifiedName;
}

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
  { context, table, loader }: FirstCopy,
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

async function fillNew(order: FirstCopy, source: OpenTable, replaces: boolean): Promise<Filled> {
  const { context, shared, table, loader, copy } = order;
  const { baseline } = source;
  const { destination: definition } = baseline;
  const columns = definition.columns.filter(({ generated }) => generated === "no").map(({ name }) => name);
  const inRanges = isWorthRanges(shared, source) && source.measure.namingValues.length === 0;
  const hidden = hiddenTableOf({ id: table.id, table: definition });
  await createPrerequisites(loader, await withFormerLabels(loader, context.ledger.fence.sourceId, definition));
  if (table.hasScratch) await dropScratchTables(loader, [table.id]);
  if (replaces) await retryReplacing(order, definition, hidden);
  await loader.execute("BEGIN");
  await createTable(loader, definition, replaces ? hidden : undefined);
  if (!inRanges) {
    const target = { table: replaces ? hidden : definition, columns, hasSameTypes: true, freeze: true };
    const rows = await new RowCopy(shared, table, source, target).whole(loader);
    return { baseline, created: true, rows, ...(replaces && { hidden }) };
  }

  table.hasScratch = true;
  // Created under its own name where it can be, so that its constraints are named after that however long it is.
  if (!replaces) await renameTable(loader, definition, hidden.name);
  await loader.execute("COMMIT");
  const rows = await new RowCopy(shared, table, source, { table: hidden, columns, hasSameTypes: true }).inRanges(
    loader,
    copy,
  );
  return { baseline, created: true, rows, inRanges, hidden };
}

/** Ranges are not frozen, so a reader whose snapshot is older than the last of them would find the table part-filled. */
async function awaitOlderReaders({ table, loader, copy }: FirstCopy): Promise<void> {
  for (let readers = await findReaders(loader); readers.length > 0; readers = await findReaders(loader, readers)) {
    table.obstacle = {
      code: "waiting_for_readers",
      message: `The table is copied. Transactions in the destination that began before that would see a part of it: process ${readers.map(({ pid }) => pid).join(", ")}.`,
      hint: "It appears once they have ended.",
    };
    await pause(READER_POLL_MS, copy.signal);
  }
}

/** Null where the rows that it holds are to be merged. */
async function fillExisting(
  { shared, table, loader }: FirstCopy,
  source: OpenTable,
  target: TargetTable,
): Promise<Filled | null> {
  const { baseline } = source;
  checkTargetCompatible(loader, baseline.destination, target);
  await loader.execute("BEGIN");
  const { existingRows } = table.record;
  // Rows that are there may not be under the table's rule.
  if (existingRows === "keep" && !hidesData(baseline.restriction) && (await hasRows(loader, target)))
    return { baseline, created: false, rows: 0, kept: true };
  await lockForMerge(loader, target);
  if (await hasRows(loader, target)) {
    await loader.execute("ROLLBACK");
    if (existingRows === "merge") return null;
    throw new TableError({
      code: "destination_not_empty",
      message: "The destination table already holds rows.",
      hint: "Empty or drop it and the copy starts by itself, or refresh the table to overwrite them with the upstream's.",
    });
  }
  const written = baseline.destination.columns.flatMap((column) => {
    const counterpart = target.columns.find(({ name }) => name === column.name);
    return counterpart && !counterpart.generated ? { name: column.name, isSame: counterpart.type === column.type } : [];
  });
  const into = {
    table: target,
    columns: written.map(({ name }) => name),
    hasSameTypes: written.every(({ isSame }) => isSame),
  };
  return { baseline, created: false, rows: await new RowCopy(shared, table, source, into).whole(loader) };
}

export async function copyTable(order: FirstCopy): Promise<void> {
  const { context: session, shared, claims, table, loader, copy } = order;
  const { filled, isStandIn } = await shared.open(table, copy, async (opened) => {
    const { baseline, isStandIn } = await chooseNames(session, loader, table, opened.baseline);
    const source = { ...opened, baseline };
    const { destination: definition } = baseline;
    await awaitApprovals(session, baseline);
    const replaces = await claims.secure(loader, table, definition);
    const [target] = replaces ? [] : await readTargets(loader, [definition]);
    if (!target) awaitTablesItNeeds(session, definition);
    // A table that is to be refused for its rows is left as it is.
    if (
      definition.withheldChecks &&
      !(target && table.record.existingRows === "refuse" && (await hasRows(loader, target)))
    )
      await dropWithheldChecks(loader, definition);
    const fill = (): Promise<Filled | null> =>
      target ? fillExisting(order, source, target) : fillNew(order, source, replaces);
    return {
      filled: await (source.measure.namingValues.length > 0 ? fillNaming(order, source, fill) : fill()),
      isStandIn,
    };
  });
  if (!filled) {
    await session.ledger.update(loader, () => ({ events: [[table, { type: "found_rows" }]] }));
    return;
  }

  const { baseline, rows, created, kept = false, inRanges, hidden } = filled;
  table.progress.phase = "index";
  if (inRanges) {
    await awaitOlderReaders(order);
    await loader.execute("BEGIN");
  }
  const takeovers = hidden && (await reveal(order, baseline.destination, hidden));
  if (!hidden)
    await outlastLocks(loader, [table], async () => {
      if (created) await finishTable(loader, baseline.destination);
      if (!kept) await analyze(loader, baseline.destination);
    });
  if (created) await refuseSecondParent(session.ledger, loader, baseline.destination);
  const [offset, isArchive] = [shared.snapshot.consistentPoint, shared.membershipOf(table).keepsRows];
  const event: ExportEvent = kept
    ? { type: "rows_kept", baseline }
    : { type: "copied", baseline, offset, rows, isArchive, isStandIn };
  await session.ledger.exclusively(() => {
    copy.signal.throwIfAborted();
    const { events = [], removed = [] } = takeovers?.entry() ?? {};
    return session.ledger.commit(loader, { events: [...events, [table, event]], removed, needsAllEvents: true });
  });
  table.hasScratch = false;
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
