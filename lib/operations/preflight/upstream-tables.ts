import type { TableSummary } from "../../catalog/types";
import type { Definition } from "../../domain/definition";
import { TABLES_PER_SOURCE_MAX } from "../../domain/limits";
import { chooseTables } from "../../domain/selection";
import type { PreflightCheck } from "../../domain/view";
import type { Server } from "../support/servers";
import type { UpstreamTables } from "../support/upstream-tables";
import { namesOf } from "../support/wording";
import { changeSetting, check, writableSide } from "./check";
import { checkRowSecurity } from "./row-security";

const OF_TABLES = "FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = ANY ($1)";
const SQL_NAME = `format('%I.%I', n.nspname, c.relname) AS "sqlName"`;

/** What copying the tables needs. */
export async function checkReadable(upstream: Server, tables: readonly TableSummary[]): Promise<PreflightCheck[]> {
  const rows = await upstream.connection.rows<{
    sqlName: string;
    sqlSchema: string;
    usable: boolean;
    selectable: boolean;
    filtered: boolean;
  }>(
    `SELECT ${SQL_NAME}, quote_ident(n.nspname) AS "sqlSchema", has_schema_privilege(n.oid, 'USAGE') AS usable,
       has_table_privilege(c.oid, 'SELECT') AS selectable, row_security_active(c.oid) AS filtered
     ${OF_TABLES} ORDER BY 1`,
    [tables.map(({ oid }) => oid)],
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
    checkRowSecurity(
      upstream,
      rows.filter(({ filtered }) => filtered),
    ),
  ];
}

/** What putting the tables in Tidemark's own publications needs. */
export async function checkPublishable(publisher: Server, tables: readonly TableSummary[]): Promise<PreflightCheck[]> {
  const { connection, side, sqlRole, sqlDatabase } = publisher;
  const mayCreate = await connection.execute("SELECT WHERE has_database_privilege(current_database(), 'CREATE')");
  // Joining the owner's role leaves the owner's rights as they are, but joining a superuser's would give too much.
  const foreign = await connection.rows<{ sqlName: string; joinableOwner: string | null }>(
    `SELECT ${SQL_NAME},
       (SELECT quote_ident(owner.rolname) FROM pg_roles owner, pg_roles me
        WHERE owner.oid = c.relowner AND me.rolname = current_user AND me.rolinherit
          AND NOT pg_has_role(owner.oid, me.oid, 'MEMBER') AND NOT pg_has_role(owner.oid, 'MEMBER')) AS "joinableOwner"
     ${OF_TABLES} AND NOT pg_has_role(c.relowner, 'USAGE') ORDER BY 1`,
    [tables.map(({ oid }) => oid)],
  );
  const keyless = tables.filter(({ identity }) => identity === "none");
  const countsWrites = await connection.execute("SELECT WHERE current_setting('track_counts')::bool");
  return [
    check(
      "publication_privilege",
      `The role ${sqlRole} may create publications.`,
      !mayCreate && {
        message: `The role ${sqlRole} may not create publications in the ${side}'s database ${sqlDatabase}.`,
        fix: { on: side, sql: [`GRANT CREATE ON DATABASE ${sqlDatabase} TO ${sqlRole};`] },
      },
    ),
    check(
      "table_ownership",
      `The role ${sqlRole} may publish the tables.`,
      foreign.length > 0 && {
        message: `Only its owner can publish a table, and the role ${sqlRole} does not own ${namesOf(foreign)}. Or have the owner make a publication, and name it in publication.`,
        fix: {
          on: side,
          sql: foreign.map(({ sqlName, joinableOwner }) =>
            joinableOwner ? `GRANT ${joinableOwner} TO ${sqlRole};` : `ALTER TABLE ${sqlName} OWNER TO ${sqlRole};`,
          ),
        },
      },
    ),
    check(
      "replica_identity",
      "Every table has a replica identity, so its updates and deletes are replicated.",
      keyless.length > 0 && {
        level: "warning",
        message: `With no replica identity, ${namesOf(keyless)} will be append-only: inserts and truncates are replicated, updates and deletes are not.`,
        fix: { on: side, sql: keyless.flatMap(({ identityFix }) => identityFix ?? []) },
      },
    ),
    check(
      "track_counts",
      "No append-only table can be updated or deleted from unnoticed.",
      keyless.length > 0 &&
        !countsWrites && {
          level: "warning",
          message: `track_counts is off in the ${side}, so updates and deletes of the append-only ${namesOf(keyless)} will raise no warning and cause no refresh.`,
          fix: changeSetting(side, "track_counts", "on", "reload"),
        },
    ),
  ];
}

/** An unlogged table is left out, which is an error only where it was asked for by name. */
export function checkLogged(upstream: Server, tables: UpstreamTables, selection: Definition["tables"]): PreflightCheck {
  const unlogged = chooseTables(
    tables.all.filter((table) => table.unlogged && !table.partitioned),
    { tables: selection, existing_rows: "refuse" },
    {},
  ).map(({ table }) => table);
  const names = new Set(Array.isArray(selection) ? selection : []);
  const listed = unlogged.filter(({ sqlName }) => names.has(sqlName));
  const shown = listed.length > 0 ? listed : unlogged;
  return check(
    "unlogged_table",
    "No table is unlogged.",
    shown.length > 0 && {
      level: listed.length > 0 ? "error" : "warning",
      message: `Unlogged tables write no WAL, so ${namesOf(shown)} ${listed.length > 0 ? "cannot be replicated" : "will be left out"}.`,
      fix: { on: writableSide(upstream), sql: shown.map(({ sqlName }) => `ALTER TABLE ${sqlName} SET LOGGED;`) },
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
