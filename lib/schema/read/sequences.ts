import { PROGRESS_SCHEMA } from "../../domain/names";
import type { Connection } from "../../postgres/connection";
import type { QualifiedName } from "../../postgres/quote";

/** Numbers are text, since they have 64 bits. */
export interface SequenceOptions {
  type: string;
  increment: string;
  min: string;
  max: string;
  start: string;
  cache: string;
  cycle: boolean;
}

export interface SequenceOwner {
  oid: number;
  attnum: number;
  column: string;
  identity: boolean;
  /** Otherwise no export can stand for it, as with an unlogged table. */
  canBeCopied: boolean;
}

export interface Sequence extends QualifiedName {
  oid: number;
  sqlName: string;
  /** A restart and most other changes give it a new file. */
  file: number;
  options: SequenceOptions;
  owner: SequenceOwner | null;
  /** `usage` shows a position only once the sequence has given a value. */
  access: "select" | "usage" | "none";
  /** A standby has no position for an unlogged sequence. */
  hasPosition: boolean;
}

const SEQUENCES_SQL = `
  WITH members AS MATERIALIZED (
    SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_extension'::regclass AND deptype = 'e')
  SELECT c.oid, n.nspname AS schema, c.relname AS name, format('%I.%I', n.nspname, c.relname) AS "sqlName",
    c.relfilenode AS file, owner.facts AS owner, NOT (c.relpersistence = 'u' AND pg_is_in_recovery()) AS "hasPosition",
    json_build_object('type', s.seqtypid::regtype, 'increment', s.seqincrement::text, 'min', s.seqmin::text,
      'max', s.seqmax::text, 'start', s.seqstart::text, 'cache', s.seqcache::text, 'cycle', s.seqcycle) AS options,
    CASE WHEN has_sequence_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE') THEN 'select'
      WHEN has_sequence_privilege(c.oid, 'SELECT, USAGE') THEN 'usage' ELSE 'none' END AS access
  FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN LATERAL (
    SELECT t.oid, json_build_object('oid', t.oid::int8, 'attnum', a.attnum, 'column', a.attname, 'identity', d.deptype = 'i',
      'canBeCopied', t.relkind = 'r' AND t.relpersistence = 'p' OR t.relkind = 'p' AND t.relhassubclass) AS facts
    FROM pg_depend d JOIN pg_class t ON t.oid = d.refobjid JOIN pg_attribute a ON (a.attrelid, a.attnum) = (t.oid, d.refobjsubid)
    WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.refclassid = d.classid AND d.deptype IN ('a', 'i')
    LIMIT 1) owner ON true
  WHERE c.relpersistence <> 't' AND n.nspname <> $1
    AND c.oid NOT IN (SELECT * FROM members) AND coalesce(owner.oid, 0) NOT IN (SELECT * FROM members)
  ORDER BY c.oid`;

/** The user's sequences, without their positions. Takes no lock on any. */
export function listSequences(connection: Connection): Promise<Sequence[]> {
  return connection.rows<Sequence>(SEQUENCES_SQL, [PROGRESS_SCHEMA]);
}

/** Differs once a sequence has been created, altered, renamed or dropped. Far cheaper than the list. */
export async function readSequencesVersion(connection: Connection): Promise<string> {
  const { version } = await connection.row<{ version: string }>(
    `SELECT concat(count(*), ' ', sum(hashtextextended(concat_ws(' ', c.oid, c.xmin, s.xmin, n.xmin), 0))) AS version
     FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace
     WHERE c.relpersistence <> 't'`,
  );
  return version;
}
