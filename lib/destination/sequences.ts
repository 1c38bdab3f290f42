import { chunksOf } from "../domain/chunks";
import type { SequenceView } from "../domain/views/sequence-view";
import type { Connection } from "../postgres/connection";
import type { Statement } from "../postgres/pipeline";
import { quoteLiteral, type QualifiedName } from "../postgres/quote";
import { whileSilenced } from "../schema/dump/event-triggers";
import type { SequenceOptions } from "../schema/read/sequences";
import type { Fence } from "./progress/progress";
import { hasProgressSchema } from "./progress/schema";

/** A transaction keeps a lock on each sequence, table and index that it touches, and the server has room for only some thousands. */
const SEQUENCES_PER_TRANSACTION = 100;

/** What the upstream last showed of a sequence. */
export interface SequenceReading extends QualifiedName {
  options: SequenceOptions;
  file: number;
  value: string;
  isCalled: boolean;
  /** The run of the server that showed it. Null where that server had yet to replay what it had shown before. */
  run: string | null;
}

export interface SequenceRecord {
  upstreamOid: number;
  /** Its OID in the destination. */
  target: number;
  locked: boolean;
  reading: SequenceReading;
}

export function readSequenceRecords(connection: Connection, sourceId: string): Promise<SequenceRecord[]> {
  return connection.rows<SequenceRecord>(
    `SELECT upstream_oid AS "upstreamOid", target::oid, locked, reading FROM tidemark.sequences WHERE source_id = $1`,
    [sourceId],
  );
}

export async function areSequencesReleased(connection: Connection, sourceId: string): Promise<boolean> {
  return (await connection.execute("SELECT FROM tidemark.released WHERE source_id = $1", [sourceId])) > 0;
}

export function beginSequencesStatements({ sourceId, epoch }: Fence): Statement[] {
  return [{ sql: "BEGIN" }, { sql: "SELECT tidemark.begin_sequences($1, $2)", values: [sourceId, epoch] }];
}

export function forgetReleaseStatement({ sourceId }: Fence): Statement {
  return { sql: "DELETE FROM tidemark.released WHERE source_id = $1", values: [sourceId] };
}

/** `target` is an OID or a quoted name. */
export function placeSequenceStatement(
  { sourceId }: Fence,
  place: { upstreamOid: number; target: string; reading: SequenceReading; mayGoBack: boolean; locked: boolean },
): Statement {
  const { upstreamOid, target, reading, mayGoBack, locked } = place;
  return {
    sql: "SELECT tidemark.place_sequence($1, $2, $3, $4, $5, $6)",
    values: [sourceId, String(upstreamOid), target, JSON.stringify(reading), String(mayGoBack), String(locked)],
  };
}

export function forgetSequenceStatements({ sourceId }: Fence, upstreamOid: number): Statement[] {
  const row = "FROM tidemark.sequences s WHERE source_id = $1 AND upstream_oid = $2";
  const values = [sourceId, String(upstreamOid)];
  return [
    { sql: `SELECT tidemark.unlock_sequence(s) ${row}`, values },
    { sql: `DELETE ${row}`, values },
  ];
}

/** Of these sequences, those that no default, view or other source uses, and that the role may drop. */
export async function findUnusedSequences(connection: Connection, oids: readonly number[]): Promise<Set<number>> {
  // Before PostgreSQL 14 a sequence has a row type, which is internal to it.
  const rows = await connection.rows<{ oid: number }>(
    `SELECT c.oid FROM pg_class c WHERE c.oid = ANY ($1::oid[]) AND pg_has_role(relowner, 'USAGE')
       AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid AND deptype <> 'i')
       AND (SELECT count(*) FROM tidemark.sequences WHERE target = c.oid) = 1`,
    [oids],
  );
  return new Set(rows.map(({ oid }) => oid));
}

async function knowsSource(connection: Connection, sourceId: string): Promise<boolean> {
  if (!(await hasProgressSchema(connection))) return false;
  return (await connection.execute("SELECT FROM tidemark.sources WHERE id = $1", [sourceId])) > 0;
}

/**
 * Lets locked sequences give values: from their stored positions once the source is sealed, and otherwise from past the
 * numbers in their columns. May be repeated. Gives how many were locked.
 */
export async function releaseSequences(connection: Connection, sourceId: string): Promise<number> {
  if (!(await knowsSource(connection, sourceId))) return 0;
  for (let total = 0; ;) {
    const { count } = await whileSilenced(connection, () =>
      connection.row<{ count: number }>("SELECT tidemark.release_sequences($1, $2) AS count", [
        sourceId,
        SEQUENCES_PER_TRANSACTION,
      ]),
    );
    total += count;
    if (count < SEQUENCES_PER_TRANSACTION) return total;
  }
}

/** Moves the sequences of a source's tables, locked or not, past the numbers in their columns. Names those that moved. */
export async function advanceSequencesPastColumns(connection: Connection, sourceId: string): Promise<string[]> {
  if (!(await knowsSource(connection, sourceId))) return [];
  const sequences = await connection.rows<{ name: string }>(
    `WITH copied AS (
       SELECT to_regclass(format('%I.%I', schema_name, table_name)) AS oid FROM tidemark.exports WHERE source_id = $1 AND loaded)
     SELECT DISTINCT sequence_oid::regclass::text AS name FROM tidemark.sequence_columns
     WHERE table_oid IN (SELECT oid FROM copied UNION SELECT pg_partition_ancestors(oid) FROM copied) ORDER BY 1`,
    [sourceId],
  );
  const moved = [];
  for (const { name } of sequences)
    if (await connection.execute("SELECT WHERE tidemark.advance_past_columns($1)", [name])) moved.push(name);
  return moved;
}

/** The first `limit` by name of those whose name holds `search`, and how many there are. */
export async function readSequenceViews(
  connection: Connection,
  sourceId: string,
  { search, limit }: { search: string; limit: number },
): Promise<{ sequences: SequenceView[]; total: number; released: boolean }> {
  if (!(await knowsSource(connection, sourceId))) return { sequences: [], total: 0, released: false };
  const found = await connection.row<{ sequences: (SequenceView & { readable: string | null })[]; total: number }>(
    `WITH matching AS (
       SELECT name AS sequence, last_value::text, is_called, reading ->> 'value' AS upstream_last_value,
         options ->> 'increment' AS increment, options ->> 'min' AS min_value, options ->> 'max' AS max_value,
         options -> 'cycle' AS cycle, locked, changed_at,
         CASE WHEN NOT locked AND has_sequence_privilege(target::oid, 'SELECT') THEN target::text END AS readable
       FROM tidemark.sequences, format('%I.%I', reading ->> 'schema', reading ->> 'name') name,
         LATERAL (SELECT reading -> 'options' AS options) o
       WHERE source_id = $1 AND strpos(lower(name), lower($2)) > 0)
     SELECT (SELECT count(*)::int FROM matching) AS total,
       (SELECT coalesce(json_agg(page), '[]') FROM (SELECT * FROM matching ORDER BY sequence LIMIT $3) page) AS sequences`,
    [sourceId, search, limit],
  );
  const positions = await readPositions(
    connection,
    found.sequences.flatMap(({ readable }) => readable ?? []),
  );
  return {
    sequences: found.sequences.map(({ readable, ...placed }) => ({ ...placed, ...positions.get(readable) })),
    total: found.total,
    released: await areSequencesReleased(connection, sourceId),
  };
}

type Position = Pick<SequenceView, "last_value" | "is_called">;

/** A sequence that gives values has moved on from where Tidemark placed it. By their names in SQL spelling. */
async function readPositions(connection: Connection, names: readonly string[]): Promise<Map<string | null, Position>> {
  const positions = new Map<string | null, Position>();
  for (const some of chunksOf(names, SEQUENCES_PER_TRANSACTION)) {
    const selects = some.map(
      (name) => `SELECT ${quoteLiteral(name)} AS name, last_value::text, is_called FROM ${name}`,
    );
    for (const { name, ...position } of await connection.rows<Position & { name: string }>(selects.join(" UNION ALL ")))
      positions.set(name, position);
  }
  return positions;
}

/** By their upstream OIDs. */
export async function listFollowedSequences(connection: Connection, sourceId: string): Promise<Set<number>> {
  const sql = "SELECT ARRAY(SELECT upstream_oid FROM tidemark.sequences WHERE source_id = $1) AS oids";
  return new Set((await connection.row<{ oids: number[] }>(sql, [sourceId])).oids);
}
