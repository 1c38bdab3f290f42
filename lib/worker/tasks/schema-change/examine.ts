import { createHash } from "node:crypto";
import type { Lsn } from "../../../domain/lsn";
import { TransientError } from "../../../domain/problem";
import type { Baseline } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import { quoteName } from "../../../postgres/quote";
import { outlineChange, type Outline } from "../../../schema/ddl/outline";
import { rowAffectingChanges } from "../../../schema/diff/compare";
import { obstacleToInPlace, readFills, type Fills } from "../../../schema/diff/in-place";
import { readDefinition } from "../../../schema/read/definition";
import { readShapes } from "../../../schema/read/shape";
import type { TableShape } from "../../../schema/read/types";
import { readPositionForWait } from "../../../upstream/position";
import { isSameMembership, mayHaveBeenUnlogged, readPublished } from "../../../upstream/publishing/publications";
import { baselineOf } from "../../ledger/compatibility";
import type { Export } from "../../ledger/export";
import type { Session } from "../../runtime/session";

/** What became of one table since its baseline. */
export interface Examined extends Outline {
  table: Export;
  from: Baseline;
  to: Baseline;
  fills: Fills;
  /** Why it must be refreshed; null if it can change in place. */
  obstacle: string | null;
}

export function digestOf(parts: unknown): string {
  return createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 16);
}

/** The same for as long as the table is not altered again. */
export function changeKey(baseline: TableShape, current: TableShape): string {
  return digestOf([current.definitionDigest, current.sqlName, rowAffectingChanges(baseline, current)]);
}

export function changedMeanwhile(): TransientError {
  const message = "The table was altered again while its change was being followed.";
  return new TransientError({ code: "table_changed", message, hint: "Tidemark tries again by itself." });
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

/**
 * Reads the tables as they are now, and a position at which they were so. The locks keep out all DDL that could change
 * a row's layout, so every change below that position was made under these shapes or earlier ones.
 */
export function examine(
  session: Session,
  tables: readonly Export[],
  signal: AbortSignal,
): Promise<{ examined: Examined[]; position: Lsn }> {
  const read = async (reader: Connection): Promise<{ examined: Examined[]; position: Lsn }> => {
    const shapes = await lockTables(
      reader,
      tables.map(({ record }) => record.relationOid),
    );
    const { members } = await readPublished(reader, session.publications, [...shapes.keys()]);
    const examined: Examined[] = [];
    for (const table of tables) {
      const oid = table.record.relationOid;
      const [from, shape, member] = [baselineOf(table), shapes.get(oid), members.get(oid)];
      if (!shape) throw changedMeanwhile();
      const to = { ...from, shape, definition: await readDefinition(reader, oid, member?.columns) };
      const obstacle =
        obstacleToInPlace(from, to) ??
        (isSameMembership(from.membership, member) ? null : "it is now published differently") ??
        (mayHaveBeenUnlogged(from.shape, shape, member)
          ? "it was rewritten, and may have been unlogged for a while"
          : null);
      examined.push({ table, from, to, obstacle, fills: await readFills(reader, oid), ...outlineChange(from, to) });
    }
    return { examined, position: (await session.connections.catalog(readPositionForWait)).position };
  };
  return session.connections.readers.use(signal, (reader) =>
    reader.transaction(() => read(reader), "BEGIN READ ONLY; SET LOCAL lock_timeout = '100ms'"),
  );
}
