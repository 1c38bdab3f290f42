import type { Lsn } from "../../../domain/lsn";
import { byTableName } from "../../../domain/views/table-order";
import { overwrittenColumns, type SchemaChange } from "../../../export/plan";
import { gapOf } from "../../../export/states";
import type { Connection } from "../../../postgres/connection";
import { quoteIdentifier, quoteName } from "../../../postgres/quote";
import { keepsOutTheSame } from "../../../rules/restriction";
import { findStrayLabel } from "../../../schema/diff/enum-labels";
import { obstacleToInPlace, readFills, type Fills } from "../../../schema/diff/in-place";
import { readShapes } from "../../../schema/read/shape";
import { readTargets } from "../../../schema/read/target";
import type { TableShape } from "../../../schema/read/types";
import { readPositionForWait } from "../../../upstream/position";
import { isSameMembership, mayHaveBeenUnlogged, readPublished } from "../../../upstream/publishing/publications";
import { changedMeanwhile } from "../../common/errors";
import { baselineOf, type Export } from "../../ledger/export";
import { readBaseline } from "../../ledger/rules";
import type { TaskContext } from "../context";

/** What became of one table since its baseline. */
export interface Examined extends SchemaChange {
  table: Export;
  fills: Fills;
  /** A refresh would leave it the rows that the upstream lacks. */
  keepsRows: boolean;
  /** Completes "The table is refreshed because ...". Null if it can change in place. */
  obstacle: string | null;
}

interface Examination<One = Examined> {
  examined: One[];
  position: Lsn;
}

/** Never waits for a lock while it holds another, which could make the upstream's DDL the victim of a deadlock. */
async function lockTables(reader: Connection, oids: number[]): Promise<Map<number, TableShape>> {
  const named = [...(await readShapes(reader, oids)).values()];
  if (named.length < oids.length) throw changedMeanwhile();
  await reader.execute(
    `LOCK TABLE ${named.map((shape) => `ONLY ${quoteName(shape)}`).join(", ")} IN ACCESS SHARE MODE NOWAIT`,
  );
  const shapes = await readShapes(reader, oids);
  if (named.some(({ oid, sqlName }) => shapes.get(oid)?.sqlName !== sqlName)) throw changedMeanwhile();
  return shapes;
}

async function examineUpstream(
  context: TaskContext,
  reader: Connection,
  tables: readonly Export[],
): Promise<Examination<Omit<Examined, "live">>> {
  const { connections, publications } = context;
  const shapes = await lockTables(
    reader,
    tables.map(({ record }) => record.relationOid),
  );
  const { members } = await readPublished(reader, publications, [...shapes.keys()]);
  const examined = [];
  for (const table of tables) {
    const oid = table.record.relationOid;
    const [from, shape, member] = [baselineOf(table), shapes.get(oid), members.get(oid)];
    if (!shape) throw changedMeanwhile();
    const { membership, appendOnly } = from;
    const to = await readBaseline(context, reader, table, {
      shape,
      membership,
      appendOnly,
      published: member?.columns,
    });
    const obstacle =
      (keepsOutTheSame(from.restriction, to.restriction) ? null : "its rule keeps out something else now") ??
      obstacleToInPlace(from, to) ??
      (gapOf(table.state) ? "some of its changes are not parked" : null) ??
      (isSameMembership(from.membership, member) ? null : "it is now published differently") ??
      (mayHaveBeenUnlogged(from.shape, shape, member)
        ? "it was rewritten, and may have been unlogged for a while"
        : null);
    const keepsRows = table.record.keepsRows || member?.keepsRows === true;
    examined.push({ table, from, to, obstacle, keepsRows, fills: await readFills(reader, oid) });
  }
  return { examined, position: (await connections.catalog(readPositionForWait)).position };
}

async function findDestinationObstacle(writer: Connection, change: SchemaChange): Promise<string | null> {
  if (!change.live) return "it is missing in the destination";
  const [own] = overwrittenColumns(change);
  if (own) return `the destination already has a column ${quoteIdentifier(own)}, with values of its own`;
  const stray = await findStrayLabel(writer, change.from.shape, change.to.destination);
  return stray ? `its parked rows may hold a former label of ${stray}` : null;
}

/**
 * Reads the tables as they are now, and a position at which they were so. The locks keep out all DDL that could change
 * a row's layout, so every change below that position was made under these shapes or earlier ones.
 */
export async function examine(
  context: TaskContext,
  tables: readonly Export[],
  signal: AbortSignal,
): Promise<Examination> {
  const { readers, writers } = context.connections;
  const found = await readers.use(signal, (reader) =>
    reader.transaction(
      () => examineUpstream(context, reader, tables),
      "BEGIN READ ONLY; SET LOCAL lock_timeout = '100ms'",
    ),
  );
  return writers.use(signal, async (writer) => {
    const lives = await readTargets(
      writer,
      tables.map(({ record }) => record.table),
    );
    const examined = found.examined.map((one, place) => ({ ...one, live: lives[place] ?? null }));
    for (const one of examined) one.obstacle ??= await findDestinationObstacle(writer, one);
    // The order in which they are shown, and altered.
    examined.sort((a, b) => byTableName({ table: a.to.shape.sqlName }, { table: b.to.shape.sqlName }));
    return { examined, position: found.position };
  });
}
