import type { Connection } from "../postgres/connection";
import { quoteName, type QualifiedName } from "../postgres/quote";

const NAMES = "SELECT nspname AS schema, relname AS name FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace";

/** The tables on which another session holds a lock that keeps writers out. */
export function findLockedTables(connection: Connection): Promise<QualifiedName[]> {
  return connection.rows<QualifiedName>(
    `${NAMES} WHERE c.oid IN (
       SELECT relation FROM pg_locks
       WHERE granted AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
         AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`,
  );
}

/** The partitioned tables above a table. */
export function findAncestors(connection: Connection, table: QualifiedName): Promise<QualifiedName[]> {
  return connection.rows<QualifiedName>(`${NAMES} WHERE c.oid IN (SELECT pg_partition_ancestors(to_regclass($1)))`, [
    quoteName(table),
  ]);
}
