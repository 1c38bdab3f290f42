/** The keys of the rows that were touched during a copy. Like parked changes, they are written with the stream's position. */
import { MIB } from "../../domain/limits";
import { formatLsn, type Lsn } from "../../domain/lsn";
import type { Connection } from "../../postgres/connection";
import type { Statement } from "../../postgres/pipeline";

export const KEY_NOTES_SCHEMA_SQL = `CREATE TABLE tidemark.key_notes (
  export_id uuid NOT NULL REFERENCES tidemark.exports ON DELETE CASCADE,
  sequence bigint GENERATED ALWAYS AS IDENTITY,
  first_commit pg_lsn NOT NULL,
  last_commit pg_lsn NOT NULL,
  key_count int NOT NULL,
  sealed_keys text,
  PRIMARY KEY (export_id, sequence)
);
ALTER TABLE tidemark.key_notes ALTER sealed_keys SET STORAGE EXTERNAL`;

const READ_BYTES_MAX = 4 * MIB;

export interface KeyNote {
  firstCommit: Lsn;
  lastCommit: Lsn;
  count: number;
  /** Null where a change did not name its row. */
  sealedKeys: string | null;
}

export function noteStatement(exportId: string, { firstCommit, lastCommit, count, sealedKeys }: KeyNote): Statement {
  return {
    sql: `INSERT INTO tidemark.key_notes (export_id, first_commit, last_commit, key_count, sealed_keys)
          VALUES ($1, $2, $3, $4, $5)`,
    values: [exportId, formatLsn(firstCommit), formatLsn(lastCommit), String(count), sealedKeys],
  };
}

/** The oldest notes past `after` that name a commit below a position: about `keysMax` keys, and one note at least. */
export function readKeyNotes(
  connection: Connection,
  exportId: string,
  { after, below, keysMax }: { after: string; below: Lsn; keysMax: number },
): Promise<{ sequence: string; sealedKeys: string | null }[]> {
  return connection.rows(
    `SELECT sequence, sealed_keys AS "sealedKeys" FROM (
       SELECT *, sum(key_count) OVER earlier AS keys, sum(octet_length(sealed_keys)) OVER earlier AS bytes
       FROM (SELECT * FROM tidemark.key_notes WHERE export_id = $1 AND sequence > $2 ORDER BY sequence LIMIT $4) page
       WINDOW earlier AS (ORDER BY sequence ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)) counted
     WHERE first_commit < $3 AND coalesce(keys < $4 AND bytes < $5, true) ORDER BY sequence`,
    [exportId, after, formatLsn(below), keysMax, READ_BYTES_MAX],
  );
}

/** A note with no key counts too. */
export async function countNotedKeys(connection: Connection, exportId: string): Promise<number> {
  const sql =
    "SELECT coalesce(sum(greatest(key_count, 1)), 0)::float8 AS keys FROM tidemark.key_notes WHERE export_id = $1";
  return (await connection.row<{ keys: number }>(sql, [exportId])).keys;
}

/** Of those that were read. One that also names a later commit is needed again. */
export async function discardKeyNotes(
  connection: Connection,
  exportId: string,
  { after, upTo, below }: { after: string; upTo: string; below: Lsn },
): Promise<void> {
  await connection.execute(
    "DELETE FROM tidemark.key_notes WHERE export_id = $1 AND sequence > $2 AND sequence <= $3 AND last_commit < $4",
    [exportId, after, upTo, formatLsn(below)],
  );
}

export async function forgetKeyNotes(connection: Connection, exportIds: readonly string[]): Promise<void> {
  await connection.execute("DELETE FROM tidemark.key_notes WHERE export_id = ANY ($1::uuid[])", [exportIds]);
}

export async function findNoteOwners(connection: Connection, sourceId: string): Promise<string[]> {
  const rows = await connection.rows<{ id: string }>(
    `SELECT id FROM tidemark.exports, LATERAL (SELECT FROM tidemark.key_notes WHERE export_id = id LIMIT 1) found
     WHERE source_id = $1`,
    [sourceId],
  );
  return rows.map(({ id }) => id);
}
