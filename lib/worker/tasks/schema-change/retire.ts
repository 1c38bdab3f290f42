/** Ends the export of a table that was dropped upstream. Its copy takes its last changes, and keeps its rows. */
import { describeSetAside, retireCopy, setAsideCopy } from "../../../destination/names/dropped-copies";
import { readParentNames } from "../../../destination/names/temporary-names";
import { showName } from "../../../domain/sql-text";
import { isBehind } from "../../../export/status";
import type { Connection } from "../../../postgres/connection";
import { releasePlaceholders } from "../../../schema/ddl/placeholder-parent";
import { isTemporaryName } from "../../../schema/ddl/renames";
import { ancestorsOf } from "../../../schema/read/ancestors";
import { readShapes } from "../../../schema/read/shape";
import { judgeError } from "../../common/errors";
import { baselineOf, type Export } from "../../ledger/export";
import { Replay } from "../../ledger/replay";
import type { ReplayContext } from "../context";
import { livingParent } from "../names/parent-names";
import { announceSetAside } from "../names/takeovers";

/** Null, with no transaction open, if the table cannot take them. No refresh can help it any more. */
async function replayLastChanges(context: ReplayContext, writer: Connection, table: Export): Promise<Replay | null> {
  if (!isBehind(table.record)) return null;
  const replay = await Replay.begin(context, writer, context.ledger.position);
  try {
    await replay.apply([table]);
    await writer.execute("SET CONSTRAINTS ALL IMMEDIATE");
    return replay;
  } catch (error) {
    if (judgeError(error).retry !== "slowly") throw error;
    await writer.rollback();
    return null;
  }
}

/** For a copy that had made way for a successor, and so has no name that anybody would find it by. */
async function setAside(context: ReplayContext, writer: Connection, table: Export): Promise<void> {
  const { ledger } = context;
  await writer.execute("BEGIN");
  const copy = await setAsideCopy(writer, table.record.table, ledger.fence.sourceId, table.name);
  await ledger.exclusively(() => ledger.commit(writer, { removed: [table] }));
  await announceSetAside(context, writer, copy ? [{ ...describeSetAside(copy), table: table.name }] : []);
}

/** The same for the partitioned tables above it, once it was their last partition. */
async function setParentsAside(context: ReplayContext, writer: Connection, table: Export): Promise<void> {
  const { ledger } = context;
  const parents = ancestorsOf(baselineOf(table).definition);
  const places = parents.map((_, depth) => ({ partition: table.record.table, depth }));
  for (const [depth, present] of (await readParentNames(writer, places)).entries()) {
    const parent = parents[depth];
    if (!parent || !present || !isTemporaryName(present.name) || livingParent(ledger, parent.oid)) continue;
    const formerName = showName(parent);
    const copy = await writer.transaction(() => setAsideCopy(writer, present, ledger.fence.sourceId, formerName));
    await announceSetAside(context, writer, copy ? [describeSetAside(copy)] : []);
  }
}

/** The stream must have passed the table's last change. */
export async function retire(context: ReplayContext, table: Export, signal: AbortSignal): Promise<void> {
  const { connections, worker } = context;
  const { destination } = baselineOf(table);
  const ancestors = ancestorsOf(destination);
  const living = await connections.catalog((upstream) =>
    readShapes(
      upstream,
      ancestors.map(({ oid }) => oid),
    ),
  );
  // What was dropped as a whole stays a whole, and leaves only the parent that lives on.
  const highest = ancestors.findLast(({ oid }) => !living.has(oid)) ?? destination;

  await connections.writers.use(signal, async (writer) => {
    const replayed = await replayLastChanges(context, writer, table);
    const replay = replayed ?? (await Replay.begin(context, writer, 0n));
    const isDetached = await retireCopy(writer, table.record.table, highest.partitionOf ? highest : null);
    await replay.commit([[table, (reached) => ({ type: "retired", ...reached })]]);
    table.refusal.haltedBy = null;
    const message = [
      "The table was dropped upstream. Its rows stay in the destination",
      replayed ? "" : ", without its last changes, which it could not take",
      isDetached ? ". It was detached from its parent there." : ".",
    ].join("");
    worker.addEvent({ level: "warning", code: "table_dropped", table: table.name, message });
    if (destination.inheritanceParents.length > 0) await releasePlaceholders(writer, []);
    await setParentsAside(context, writer, table);
    if (isTemporaryName(table.record.table.name)) await setAside(context, writer, table);
  });
}
