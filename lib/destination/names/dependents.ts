import { someNames } from "../../domain/format";
import type { SourceEvent } from "../../domain/source/report";
import type { Connection } from "../../postgres/connection";
import { quoteName, type QualifiedName } from "../../postgres/quote";

/** Describes the views, functions, and other tables' rules and policies that are tied to a table, whatever its name. */
export async function findDependents(connection: Connection, table: QualifiedName): Promise<string[]> {
  const rows = await connection.rows<{ description: string }>(
    `SELECT DISTINCT CASE r.ev_type WHEN '1' THEN pg_describe_object(refclassid, r.ev_class, 0)
       ELSE pg_describe_object(classid, objid, 0) END AS description
     FROM pg_depend LEFT JOIN pg_rewrite r ON (r.tableoid, r.oid) = (classid, objid)
       LEFT JOIN pg_policy p ON (p.tableoid, p.oid) = (classid, objid)
     WHERE (refclassid, refobjid, deptype) = ('pg_class'::regclass, to_regclass($1), 'n')
       AND (classid = 'pg_proc'::regclass OR refobjid <> coalesce(r.ev_class, p.polrelid))
     ORDER BY 1`,
    [quoteName(table)],
  );
  return rows.map(({ description }) => description);
}

/** `message` tells what became of the copy that they read. */
export function leftBehind(message: string, dependents: readonly string[]): SourceEvent {
  return {
    level: "warning",
    code: "readers_left_behind",
    message: `${message} These still read that copy, and not the new table: ${someNames(dependents)}.`,
  };
}
