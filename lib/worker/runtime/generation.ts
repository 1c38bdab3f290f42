/**
 * Begins a generation: a new slot, and every table marked to be refreshed onto it.
 *
 * One destination transaction stores the generation, the slot's start and the marks. Before it, nothing refers to the
 * slot, so a worker that was killed drops it and starts over. After it, the marks are ordinary state that any worker
 * acts on. Readers keep the old rows until each refresh commits.
 */
import { isDeepStrictEqual } from "node:util";
import { discardAllParkedStatement } from "../../destination/progress/generation";
import { readParked } from "../../destination/progress/parking";
import { beginGenerationStatement } from "../../destination/progress/progress";
import { saveChanges } from "../../destination/saved-rows";
import { formatLsn, type Lsn } from "../../domain/lsn";
import { upstreamObjectNames } from "../../domain/names";
import { isArchive } from "../../export/status";
import type { Connection } from "../../postgres/connection";
import { writeOwnIdentities } from "../../schema/read/own-identities";
import { readShapes } from "../../schema/read/shape";
import { listTables } from "../../schema/read/tables";
import type { TableShape } from "../../schema/read/types";
import { createOwnPublications, publicationNames, readPublished } from "../../upstream/publishing/publications";
import { readOwnIdentitiesOf } from "../../upstream/publishing/publishing";
import { createStreamSlot, dropSlotIfExists } from "../../upstream/slots";
import { publicationDropped } from "../../upstream/stream/logical-stream";
import { Stopped } from "../common/errors";
import { awaitReplay, whileSlotIsCreated, type SlotWait } from "../common/slot-wait";
import { childController } from "../common/waiting";
import type { Export } from "../ledger/export";
import type { Ledger } from "../ledger/ledger";
import type { Attaching } from "./attaching";

async function createPublicationsAndSlot(
  { worker, connections, upstream, guard, signal: sessionSignal }: Attaching,
  isStandby: boolean,
): Promise<{ oids: number[]; position: Lsn }> {
  const { slot, definition } = worker.assignment;
  const controller = childController(sessionSignal);
  const { signal } = controller;
  const wait: SlotWait = {
    connections,
    signal,
    isStandby,
    canWakePrimary: definition.primary_url !== null,
    show: (obstacle) => (obstacle ? worker.warnings.set("slot", obstacle) : worker.warnings.delete("slot")),
  };
  try {
    await dropSlotIfExists(upstream, slot);
    await guard?.hold(signal);
    if (definition.publication === null)
      await connections.primaries.use(signal, (primary) => createOwnPublications(primary, slot));
    await awaitReplay(wait);
    const names = publicationNames(slot, definition);
    const { oids } = await readPublished(upstream, names, []);
    if (!oids.every((oid) => oid !== null)) throw publicationDropped(`${names.join(" or ")} does not exist`);

    const walsender = await connections.openWalsender(signal);
    const position = await whileSlotIsCreated(wait, walsender, () => createStreamSlot(walsender, slot, isStandby));
    await walsender.close();
    return { oids, position };
  } finally {
    controller.abort(new Stopped());
  }
}

/**
 * Finds each export's table. On another cluster, or after a restore, an OID may name a stranger, whose rows would replace
 * the copy. So the name decides, and the OID only for a table that is recognisably the same one under a new name.
 */
async function findTables({ upstream, worker }: Attaching, exports: readonly Export[]): Promise<Map<Export, number>> {
  const { slot, definition } = worker.assignment;
  const tablesByName = new Map((await listTables(upstream)).map((table) => [table.sqlName, table]));
  const { members } = await readPublished(upstream, publicationNames(slot, definition));
  const found = new Map<Export, number>();
  const taken = new Set<number>();
  const bind = (table: Export, oid: number | undefined): void => {
    if (oid === undefined || taken.has(oid)) return;
    found.set(table, oid);
    taken.add(oid);
  };
  for (const table of exports) {
    const namesake = tablesByName.get(table.name);
    // Unless a partitioned table is published as one, its partitions get exports of their own.
    if (namesake && (!namesake.partitioned || members.has(namesake.oid))) bind(table, namesake.oid);
  }

  const nameless = exports.filter((table) => !found.has(table));
  const shapes = await readShapes(
    upstream,
    nameless.map(({ record }) => record.relationOid),
  );
  const marksOf = (shape?: TableShape): unknown => shape?.columns.map(({ name, catalogXmin }) => [name, catalogXmin]);
  for (const table of nameless) {
    const { relationOid, baseline } = table.record;
    if (baseline && isDeepStrictEqual(marksOf(baseline.shape), marksOf(shapes.get(relationOid))))
      bind(table, relationOid);
  }
  return found;
}

/** A publication that was dropped took its list of own identities along, but the copies' definitions still have them. */
async function listOwnIdentitiesAgain(
  { worker, connections, signal }: Attaching,
  tables: Map<Export, number>,
): Promise<void> {
  const known = [...tables].flatMap(([{ record }, oid]) => {
    const identity = record.baseline?.definition.replicaIdentity ?? "FULL";
    return record.baseline?.shape.identity === "full" && identity !== "FULL" ? [[oid, identity] as const] : [];
  });
  if (known.length === 0 || worker.assignment.definition.publication !== null) return;
  const { slot } = worker.assignment;
  await connections.primaries.use(signal, async (primary) => {
    const list = new Map([...known, ...(await readOwnIdentitiesOf(primary, slot))]);
    await writeOwnIdentities(primary, upstreamObjectNames(slot).updatesPublication, list);
  });
}

/** They are commits that the destination has, and that no table shows yet. */
async function saveParkedChanges(writer: Connection, ledger: Ledger, tables: readonly Export[]): Promise<void> {
  for (const { id, name, record, parkedBytes } of tables) {
    if (parkedBytes === 0 || record.state.name === "streaming") continue;
    const changes = readParked(writer, id, { from: record.state.offset, to: ledger.position });
    await saveChanges(writer, { sourceId: ledger.fence.sourceId, table: name, kind: "changes" }, changes);
  }
}

/** Gives the publications' OIDs. */
export async function beginGeneration(attaching: Attaching, ledger: Ledger, isStandby: boolean): Promise<number[]> {
  const { worker, writer } = attaching;
  const { slot, generation, savesRows } = worker.assignment;
  const { oids, position } = await createPublicationsAndSlot(attaching, isStandby);
  const { exports } = ledger;
  const tables = await findTables(
    attaching,
    exports.filter(({ state }) => state.name !== "dropped"),
  );
  const isForgotten = (table: Export): boolean => !tables.has(table) && table.record.baseline === null;

  await listOwnIdentitiesAgain(attaching, tables);
  await writer.execute("BEGIN");
  await saveParkedChanges(writer, ledger, savesRows ? exports : exports.filter(({ record }) => isArchive(record)));
  await ledger.exclusively(() =>
    ledger.commit(writer, {
      statements: [beginGenerationStatement(ledger.fence, generation, oids), discardAllParkedStatement(ledger.fence)],
      removed: exports.filter(isForgotten),
      events: exports
        .filter((table) => !isForgotten(table))
        .map((table) => [table, { type: "recovered", position, relationOid: tables.get(table) ?? null, savesRows }]),
      parkedBytes: exports.map((table) => [table, -table.parkedBytes]),
      reached: { position, lastCommit: null },
    }),
  );
  ledger.lastCommit = null;
  worker.addEvent({ level: "info", code: "slot_created", message: `Created slot ${slot} at ${formatLsn(position)}.` });
  return oids;
}
