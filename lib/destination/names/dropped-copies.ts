import type { SourceEvent } from "../../domain/source/report";
import { keptPlaceOf } from "../../export/kept-place";
import type { ExportRecord } from "../../export/record";
import type { Connection } from "../../postgres/connection";
import { quoteName, type QualifiedName } from "../../postgres/quote";
import { markAsSaved } from "../saved-rows";
import { findDependents, leftBehind } from "./dependents";

// The name type cuts at a character boundary; the padding makes it cut early enough for the suffix.
const DROPPED_NAME = "substr((repeat(' ', 19) || c.relname)::name::text, 20) || '_dropped_' || c.oid";
const HAS_DROPPED_NAME = "c.relname LIKE '%_dropped_' || c.oid";

/**
 * Frees the names of a dropped table's indexes and sequences, which no reader uses. A `shared` sequence serves another
 * table too, and is only cut loose.
 */
export async function vacateBelongings(
  connection: Connection,
  table: QualifiedName,
  shared: readonly QualifiedName[] = [],
): Promise<void> {
  const steps = await connection.rows<{ sql: string }>(
    `SELECT format('ALTER INDEX %s RENAME TO %I', c.oid::regclass, ${DROPPED_NAME}) AS sql
     FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = to_regclass($1) AND NOT ${HAS_DROPPED_NAME}
     UNION ALL SELECT format('ALTER SEQUENCE %s ', c.oid::regclass) ||
       CASE WHEN deptype = 'a' AND c.oid IN (SELECT to_regclass(unnest($2::text[]))) THEN 'OWNED BY NONE'
         ELSE format('RENAME TO %I', ${DROPPED_NAME}) END
     FROM pg_depend JOIN pg_class c ON (classid, objid) = (c.tableoid, c.oid)
     WHERE (refclassid, refobjid) = (c.tableoid, to_regclass($1)) AND relkind = 'S' AND NOT ${HAS_DROPPED_NAME}`,
    [quoteName(table), shared.map(quoteName)],
  );
  for (const { sql } of steps) await connection.execute(sql);
}

export interface SetAsideCopy {
  table: QualifiedName;
  /** In SQL spelling, like `name`. */
  formerName: string;
  name: string;
  /** The user's objects that go on reading it. */
  dependents: string[];
}

/**
 * Frees a table's name, with its belongings' and its links to parents and children, and keeps it among the source's saved
 * rows. Null if there is no such table. Runs in the caller's transaction.
 */
export async function setAsideCopy(
  connection: Connection,
  table: QualifiedName,
  sourceId: string,
  formerName?: string,
): Promise<SetAsideCopy | null> {
  const [found] = await connection.rows<Omit<SetAsideCopy, "dependents"> & { steps: string[] }>(
    `SELECT coalesce($3, c.oid::regclass::text) AS "formerName", format('%s.%I', relnamespace::regnamespace, ${DROPPED_NAME}) AS name,
       json_build_object('schema', $2::text, 'name', ${DROPPED_NAME}) AS table,
       ARRAY(SELECT format('ALTER TABLE %s NO INHERIT %s', inhrelid::regclass, inhparent::regclass)
             FROM pg_inherits WHERE inhparent = c.oid AND c.relkind = 'r')
         || format('ALTER TABLE %s RENAME TO %I', c.oid::regclass, ${DROPPED_NAME}) AS steps
     FROM pg_class c WHERE c.oid = to_regclass($1)`,
    [quoteName(table), table.schema, formerName],
  );
  if (!found) return null;
  const { steps, ...copy } = found;
  await leaveParents(connection, table, table);
  await vacateBelongings(connection, table);
  for (const sql of steps) await connection.execute(sql);
  await markAsSaved(connection, copy.name, { sourceId, table: copy.formerName, kind: "dropped_table" });
  return { ...copy, dependents: await findDependents(connection, copy.table) };
}

export function describeSetAside({ formerName, name, dependents }: SetAsideCopy): SourceEvent {
  const message = `The copy of ${formerName}, which was dropped upstream, is now ${name}, since another table has its name. It is among the saved rows until you discard it.`;
  return dependents.length > 0 ? leftBehind(message, dependents) : { level: "info", code: "table_set_aside", message };
}

/**
 * No parent shows the rows of a dropped table's copy any more, and its bounds are free. `partition` is the table itself or one
 * above it. Gives whether it had such a parent.
 */
export async function leaveParents(
  connection: Connection,
  table: QualifiedName,
  partition: QualifiedName,
): Promise<boolean> {
  const steps = await connection.rows<{ sql: string }>(
    `SELECT format('ALTER TABLE %s DETACH PARTITION %s', inhparent::regclass, inhrelid::regclass) AS sql
     FROM pg_inherits WHERE inhrelid = to_regclass($2) AND inhrelid IN (SELECT pg_partition_ancestors(to_regclass($1)))
     UNION ALL SELECT format('ALTER TABLE %s NO INHERIT %s', inhrelid::regclass, inhparent::regclass)
     FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE oid = to_regclass($1) AND NOT relispartition`,
    [quoteName(table), quoteName(partition)],
  );
  for (const { sql } of steps) await connection.execute(sql);
  return steps.length > 0;
}

/** For tables whose successors will not come, or that nobody follows any more. */
export async function leaveKeptPlaces(connection: Connection, records: readonly ExportRecord[]): Promise<void> {
  for (const record of records) {
    const place = keptPlaceOf(record);
    if (place) await leaveParents(connection, record.table, place.copy);
  }
}

/** Frees the names of the indexes of a dropped table's copy. */
export async function vacateIndexNames(connection: Connection, table: QualifiedName): Promise<void> {
  const steps = await connection.rows<{ sql: string }>(
    `SELECT format('ALTER INDEX %s RENAME TO %I', c.oid::regclass, ${DROPPED_NAME}) AS sql
     FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = to_regclass($1) AND pg_has_role(relowner, 'USAGE')`,
    [quoteName(table)],
  );
  for (const { sql } of steps) await connection.execute(sql);
}
