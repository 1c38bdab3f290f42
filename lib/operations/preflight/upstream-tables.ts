import { TABLES_PER_SOURCE_MAX } from "../../domain/limits";
import type { PreflightCheck } from "../../domain/views/view";
import type { TableSummary } from "../../schema/read/types";
import type { Server } from "../sources/connections/request-connections";
import { namesOf } from "../wording";
import { check, writableSide } from "./check";
import { checkRowSecurity } from "./row-security";

const OF_TABLES = "FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = ANY ($1)";
const SQL_NAME = `format('%I.%I', n.nspname, c.relname) AS "sqlName"`;

/** What copying the tables needs. A role that `willOwn` them is subject only to row security that is forced. */
export async function checkReadable(
  upstream: Server,
  tables: readonly TableSummary[],
  willOwn = false,
): Promise<PreflightCheck[]> {
  const rows = await upstream.connection.rows<{
    sqlName: string;
    sqlSchema: string;
    usable: boolean;
    selectable: boolean;
    filtered: boolean;
  }>(
    `SELECT ${SQL_NAME}, quote_ident(n.nspname) AS "sqlSchema", has_schema_privilege(n.oid, 'USAGE') AS usable,
       has_table_privilege(c.oid, 'SELECT') AS selectable,
       row_security_active(c.oid) AND (c.relforcerowsecurity OR NOT $2) AS filtered
     ${OF_TABLES} ORDER BY 1`,
    [tables.map(({ oid }) => oid), willOwn],
  );
  const role = upstream.sqlRole;
  const unreadable = rows.filter(({ usable, selectable }) => !usable || !selectable);
  const grants = unreadable.flatMap(({ sqlName, sqlSchema, usable, selectable }) => [
    ...(usable ? [] : [`GRANT USAGE ON SCHEMA ${sqlSchema} TO ${role};`]),
    ...(selectable ? [] : [`GRANT SELECT ON ${sqlName} TO ${role};`]),
  ]);
  return [
    check(
      "table_privileges",
      `The role ${role} may read the tables.`,
      unreadable.length > 0 && {
        message: `In the upstream, the role ${role} may not read ${namesOf(unreadable)}.`,
        fix: { on: writableSide(upstream), sql: grants },
      },
    ),
    await checkRowSecurity(
      upstream,
      rows.filter(({ filtered }) => filtered),
    ),
  ];
}

/** `reader` is the upstream. Where its role is the publisher's too, the use of the schemas is checked with the reading. */
export async function checkMayPublish(
  publisher: Server,
  reader: Server,
  tables: readonly TableSummary[],
): Promise<PreflightCheck> {
  const { connection, side, sqlRole, sqlDatabase } = publisher;
  const rows = await connection.rows<{ lack: string }>(
    `SELECT format('CREATE ON DATABASE %I', current_database()) AS lack WHERE NOT has_database_privilege(current_database(), 'CREATE')
     UNION SELECT format('USAGE ON SCHEMA %I', nspname) ${OF_TABLES} AND NOT has_schema_privilege(n.oid, 'USAGE') ORDER BY 1`,
    [reader.sqlRole === sqlRole ? [] : tables.map(({ oid }) => oid)],
  );
  return check(
    "publication_privilege",
    `The role ${sqlRole} may create publications.`,
    rows.length > 0 && {
      message: `The role ${sqlRole} may not create publications of the tables in the ${side}'s database ${sqlDatabase}.`,
      fix: { on: side, sql: rows.map(({ lack }) => `GRANT ${lack} TO ${sqlRole};`) },
    },
  );
}

export function checkTableCount(count: number): PreflightCheck {
  const passed = `${count} ${count === 1 ? "table is" : "tables are"} chosen.`;
  if (count > TABLES_PER_SOURCE_MAX)
    return check("table_count", passed, {
      message: `${passed} A source takes at most ${TABLES_PER_SOURCE_MAX}.`,
      fix: "Divide the tables among several sources.",
    });
  return check(
    "table_count",
    passed,
    count === 0 && {
      level: "warning",
      message: "No table is chosen, so there is nothing to copy yet.",
      fix: "Check the database's name in upstream_url, and the choice of tables.",
    },
  );
}
