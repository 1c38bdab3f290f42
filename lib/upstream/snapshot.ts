/**
 * Reads tables as of one position in the stream.
 *
 * A slot's snapshot holds exactly the transactions whose commit record starts below its consistent point. The slot is
 * needed only for that moment, and is dropped at once; a transaction stays open so that copiers can share the view.
 * Rewrites and some other DDL are not bound by snapshots and would make a table read as empty or wrong, so a copier
 * locks its table and then proves that the table is still the one that the snapshot saw.
 */
import type { Lsn } from "../domain/lsn";
import { TransientError, messageOf } from "../domain/problem";
import type { Connection } from "../postgres/connection";
import { quoteIdentifier, quoteLiteral, quoteName } from "../postgres/quote";
import { SQLSTATE, sqlStateOf } from "../postgres/sqlstate";
import { rowAffectingChanges } from "../schema/diff/compare";
import { readShapes } from "../schema/read/shape";
import type { TableShape } from "../schema/read/types";
import { createSlot } from "./slots";

export interface Snapshot {
  name: string;
  consistentPoint: Lsn;
}

const BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/** Invalid parameter (before 17), undefined object, or not in the prerequisite state. */
const LOST_SNAPSHOT_STATES: unknown[] = ["22023", SQLSTATE.undefinedObject, SQLSTATE.notInPrerequisiteState];

/** A recovery conflict ends the session that exports a snapshot, or invalidates the slot that is making one. */
function startAgainIfLost(error: unknown): never {
  if (!LOST_SNAPSHOT_STATES.includes(sqlStateOf(error))) throw error;
  throw new TransientError({
    code: "snapshot_lost",
    message: `The upstream gave up the copy's snapshot: ${messageOf(error)}`,
    hint: "The copy goes on by itself under a new snapshot.",
  });
}

async function exportSnapshot(connection: Connection, consistentPoint: Lsn): Promise<Snapshot> {
  const { name } = await connection.row<{ name: string }>("SELECT pg_export_snapshot() AS name");
  return { name, consistentPoint };
}

/** The snapshot lasts as long as `walsender`. */
export async function takeSnapshot(walsender: Connection, slot: string): Promise<Snapshot> {
  await walsender.execute(BEGIN);
  const consistentPoint = await createSlot(walsender, slot, "TEMPORARY LOGICAL pgoutput USE_SNAPSHOT").catch(
    startAgainIfLost,
  );
  const snapshot = await exportSnapshot(walsender, consistentPoint);
  await walsender.execute(`DROP_REPLICATION_SLOT ${quoteIdentifier(slot)}`);
  return snapshot;
}

/**
 * A view of the present that needs no slot, and lasts as long as `keeper`. It is at no exact position: `readPosition` must
 * give one that is above all its commits, and that a crash cannot take back.
 */
export async function takePlainSnapshot(keeper: Connection, readPosition: () => Promise<Lsn>): Promise<Snapshot> {
  await keeper.execute(BEGIN);
  const { name } = await exportSnapshot(keeper, 0n);
  return { name, consistentPoint: await readPosition() };
}

export async function enterSnapshot(reader: Connection, snapshot: Snapshot): Promise<void> {
  await reader.execute(`${BEGIN}; SET TRANSACTION SNAPSHOT ${quoteLiteral(snapshot.name)}`).catch(startAgainIfLost);
}

/** Gives the same view under a name that lasts as long as `keeper`, whatever becomes of the first exporter. */
export async function keepSnapshot(keeper: Connection, snapshot: Snapshot): Promise<Snapshot> {
  await enterSnapshot(keeper, snapshot);
  return exportSnapshot(keeper, snapshot.consistentPoint);
}

function storageOf(shape: TableShape): string {
  return JSON.stringify([shape.relfilenode, shape.leaves?.map(({ oid, relfilenode }) => [oid, relfilenode])]);
}

/** Locks a table inside the snapshot and gives its shape. `outside` reads on a connection that sees the present. */
export async function lockUnchangedTable(
  reader: Connection,
  oid: number,
  outside: <Result>(read: (connection: Connection) => Promise<Result>) => Promise<Result>,
): Promise<TableShape> {
  const changed = new TransientError({
    code: "table_changed",
    message: "The table was altered, rewritten or dropped after the snapshot was taken.",
    hint: "The copy starts again by itself from a new snapshot.",
  });
  const then = (await readShapes(reader, [oid])).get(oid);
  if (!then) throw changed;
  const isUnchanged = async (): Promise<boolean> => {
    const now = (await outside((connection) => readShapes(connection, [oid]))).get(oid);
    return now !== undefined && storageOf(now) === storageOf(then) && rowAffectingChanges(then, now).length === 0;
  };
  try {
    await reader.execute(`LOCK TABLE ${then.leaves ? "" : "ONLY "}${quoteName(then)} IN ACCESS SHARE MODE`);
  } catch (error) {
    throw (await isUnchanged()) ? error : changed;
  }
  if (!(await isUnchanged())) throw changed;
  return then;
}
