import { listOwnedTables } from "../../destination/progress/ownership";
import { canSkipTriggers } from "../../destination/writer";
import { destinationNameOf, type SourceRules } from "../../domain/source/rules";
import { parseSqlName, showName } from "../../domain/sql-text";
import type { PreflightCheck } from "../../domain/views/view";
import { supports } from "../../postgres/features";
import { quoteName } from "../../postgres/quote";
import { readTargets } from "../../schema/read/target";
import type { TableSummary, TargetTable } from "../../schema/read/types";
import type { Store } from "../../store/store";
import type { Server } from "../sources/connections/request-connections";
import { readClaimsOfOthers } from "../tables/claims";
import { listOf, namesOf } from "../wording";
import { check } from "./check";
import { checkOwners } from "./owners";
import { checkRowSecurity } from "./row-security";

/** An upstream table whose name a table of the destination already has. */
export interface ExistingTable {
  table: TableSummary;
  target: TargetTable;
}

interface Access {
  sqlName: string;
  sqlSchema: string;
  schemaLacks: string[];
  tableLacks: string[];
  filtered: boolean;
  notATable: boolean;
}

const ACCESS_SQL = `
  SELECT format('%I.%I', wanted.schema, wanted.name) AS "sqlName", quote_ident(wanted.schema) AS "sqlSchema",
    ARRAY(SELECT privilege FROM unnest('{USAGE,CREATE}'::text[]) privilege
          WHERE (privilege = 'USAGE' OR c.oid IS NULL) AND NOT has_schema_privilege(n.oid, privilege)) AS "schemaLacks",
    ARRAY(SELECT privilege FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege
          WHERE c.relkind IN ('r', 'p') AND NOT has_table_privilege(c.oid, privilege)) AS "tableLacks",
    coalesce(row_security_active(c.oid), false) AS filtered, coalesce(c.relkind NOT IN ('r', 'p'), false) AS "notATable"
  FROM unnest($1::name[], $2::name[]) wanted (schema, name)
  JOIN pg_namespace n ON n.nspname = wanted.schema
  LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = wanted.name
  ORDER BY 1`;

interface Writability {
  checks: PreflightCheck[];
  /** Those that exist, and that no other source writes to. */
  existing: ExistingTable[];
  /** The names of those whose rows the role cannot see yet. */
  closed: Set<string>;
  missing: TableSummary[];
}

/** What writing to the tables needs, whether they are being added or refreshed. */
export async function checkWritable(
  store: Store,
  sourceId: string | null,
  destination: Server,
  tables: readonly TableSummary[],
  rules: SourceRules,
  mayReadProgress = true,
): Promise<Writability> {
  const { connection } = destination;
  const names = tables.map((table) => destinationNameOf(rules, table));
  const access = await connection.rows<Access>(ACCESS_SQL, [
    names.map(({ schema }) => schema),
    names.map(({ name }) => name),
  ]);
  const targets = await readTargets(connection, names);
  const existing = tables.flatMap((table, at) => (targets[at] ? { table, target: targets[at] } : []));

  const owners = await store.read((db) =>
    readClaimsOfOthers(db, { sourceId, destinationKey: destination.databaseKey }),
  );
  const recorded = new Map(
    (mayReadProgress ? await listOwnedTables(connection) : []).map((owned) => [quoteName(owned), owned]),
  );
  for (const name of names) {
    const owner = recorded.get(quoteName(name));
    if (owner && owner.sourceId !== sourceId) owners.set(showName(name), owner.sourceName);
  }

  const barred = access.filter(({ schemaLacks, tableLacks }) => schemaLacks.length + tableLacks.length > 0);
  const filtered = access.filter((table) => table.filtered);
  const taken = access.filter(({ notATable }) => notATable);
  const unreadable = barred.filter((one) => one.schemaLacks.includes("USAGE") || one.tableLacks.includes("SELECT"));
  return {
    checks: [
      checkOwners(names.map(showName), owners),
      checkPrivileges(destination, barred),
      await checkRowSecurity(destination, filtered),
      check(
        "destination_name_taken",
        "No view, index or sequence of the destination has the name of a table.",
        taken.length > 0 && {
          message: `In the destination, ${namesOf(taken)} is something other than a table.`,
          fix: "Rename or drop it there, or leave the table out.",
        },
      ),
      await checkTriggers(destination, existing),
    ],
    existing: existing.filter(({ target }) => !owners.has(showName(target))),
    closed: new Set([...unreadable, ...filtered].map(({ sqlName }) => showName(parseSqlName(sqlName)))),
    missing: tables.filter((_, at) => !targets[at]),
  };
}

function checkPrivileges({ sqlRole }: Server, barred: readonly Access[]): PreflightCheck {
  const lacking = barred.flatMap(({ sqlName, sqlSchema, schemaLacks, tableLacks }) => [
    ...(schemaLacks.length > 0 ? [`${schemaLacks.join(", ")} ON SCHEMA ${sqlSchema}`] : []),
    ...(tableLacks.length > 0 ? [`${tableLacks.join(", ")} ON ${sqlName}`] : []),
  ]);
  return check(
    "destination_privileges",
    `The role ${sqlRole} may create or write to the tables in the destination.`,
    lacking.length > 0 && {
      message: `In the destination, the role ${sqlRole} lacks ${listOf([...new Set(lacking)])}.`,
      fix: { on: "destination", sql: lacking.map((privileges) => `GRANT ${privileges} TO ${sqlRole};`) },
    },
  );
}

async function checkTriggers(destination: Server, existing: readonly ExistingTable[]): Promise<PreflightCheck> {
  const { connection, sqlRole } = destination;
  const triggers = existing.flatMap(({ target }) =>
    target.activeTriggers.map((trigger) => `${trigger} of ${showName(target)}`),
  );
  const wouldFire = triggers.length > 0 && !(await canSkipTriggers(connection));
  return check(
    "destination_triggers",
    "No trigger or foreign key of the destination will act on replicated rows.",
    wouldFire && {
      message: `In the destination, ${listOf(triggers)} would act on replicated rows, and the role ${sqlRole} may not set session_replication_role to prevent it.`,
      fix: supports(connection.major, "parameterGrants")
        ? { on: "destination", sql: [`GRANT SET ON PARAMETER session_replication_role TO ${sqlRole};`] }
        : "Drop those foreign keys and disable those triggers until cutover, or connect as a superuser.",
    },
  );
}
