/** Ends the export of a table that was dropped upstream. Its copy takes its last changes, and keeps its rows. */
import {
  describeSetAside,
  leaveKeptPlaces,
  leaveParents,
  setAsideCopy,
  vacateIndexNames,
} from "../../../destination/names/dropped-copies";
import { readParentNames } from "../../../destination/names/temporary-names";
import { showName } from "../../../domain/sql-text";
import { placeOf, type Place } from "../../../export/kept-place";
import { isBehind } from "../../../export/status";
import type { Connection } from "../../../postgres/connection";
import { quoteName } from "../../../postgres/quote";
import { releasePlaceholders } from "../../../schema/ddl/placeholder-parent";
import { isTemporaryName } from "../../../schema/ddl/renames";
import { ancestorsOf } from "../../../schema/read/ancestors";
import { readShapes } from "../../../schema/read/shape";
import { judgeError } from "../../common/errors";
import { forEachTable } from "../../ledger/culprit";
import { baselineOf, type Export } from "../../ledger/export";
import { Replay } from "../../ledger/replay";
import { successionsAmong } from "../../ledger/successors";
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

/** What was dropped as a whole stays a whole, and leaves only the parent that lives on. */
async function readPlace({ connections }: ReplayContext, table: Export): Promise<Place> {
  const oids = ancestorsOf(baselineOf(table).destination).map(({ oid }) => oid);
  const living = await connections.catalog((upstream) => readShapes(upstream, oids));
  return placeOf(
    baselineOf(table),
    oids.findLast((oid) => !living.has(oid)),
  );
}

async function tidyUp(context: ReplayContext, writer: Connection, table: Export): Promise<void> {
  if (baselineOf(table).destination.inheritanceParents.length > 0) await releasePlaceholders(writer, []);
  await setParentsAside(context, writer, table);
  if (isTemporaryName(table.record.table.name)) await setAside(context, writer, table);
}

function leaveKeptPlace(context: ReplayContext, table: Export, signal: AbortSignal): Promise<void> {
  return context.connections.writers.use(signal, async (writer) => {
    await leaveKeptPlaces(writer, [table.record]);
    await context.ledger.update(writer, () => ({ events: [[table, { type: "left_place" }]] }));
    await tidyUp(context, writer, table);
  });
}

/** The stream must have passed the tables' last changes. */
export async function retire(context: ReplayContext, tables: readonly Export[], signal: AbortSignal): Promise<void> {
  const successionOf = successionsAmong(context.ledger.exports);
  const gone = context.ledger.exports.filter(({ state }) => state.name === "dropping" || state.name === "dropped");
  const goneNames = new Set(gone.map(({ record }) => quoteName(record.table)));
  await forEachTable(
    tables.map((table) => ({ table })),
    async ({ table }) => {
      if (table.state.name === "dropped") return leaveKeptPlace(context, table, signal);
      const place = await readPlace(context, table);
      const { partitionOf, inheritanceParents } = place.copy;
      const hasParent = partitionOf !== null || inheritanceParents.length > 0;
      const stays = hasParent && !isTemporaryName(table.record.table.name) && !!successionOf(place.former).coming;
      const hasLivingParent = partitionOf !== null || inheritanceParents.some((one) => !goneNames.has(quoteName(one)));
      return retireOne(context, table, { ...place, stays, leaves: hasLivingParent && !stays }, signal);
    },
  );
}

function retireOne(
  context: ReplayContext,
  table: Export,
  { former, copy, stays, leaves }: Place & Record<"stays" | "leaves", boolean>,
  signal: AbortSignal,
): Promise<void> {
  const { connections, worker } = context;
  return connections.writers.use(signal, async (writer) => {
    const replayed = await replayLastChanges(context, writer, table);
    const replay = replayed ?? (await Replay.begin(context, writer, 0n));
    const isDetached = leaves && (await leaveParents(writer, table.record.table, copy));
    await vacateIndexNames(writer, table.record.table);
    const keepsPlaceFor = stays ? { schema: former.schema, name: former.name } : undefined;
    await replay.commit([[table, (reached) => ({ type: "retired", keepsPlaceFor, ...reached })]]);
    table.refusal.haltedBy = null;
    const message = [
      "The table was dropped upstream. Its rows stay in the destination",
      replayed ? "." : ", without its last changes, which it could not take.",
      isDetached ? " It was detached from its parent there." : "",
      stays ? ` Its parent shows them until the new ${showName(former)} is whole.` : "",
    ].join("");
    worker.addEvent({ level: "warning", code: "table_dropped", table: table.name, message });
    await tidyUp(context, writer, table);
  });
}
