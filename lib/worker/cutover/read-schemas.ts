import { listTables } from "../../catalog/tables";
import { readCatalogVersion } from "../../catalog/versions";
import { findBinaries } from "../../cluster/binaries";
import { dumpSchema } from "../../cluster/schema-dump";
import { readExports } from "../../destination/progress";
import type { Assignment } from "../../domain/assignment";
import type { NotCarried, SchemaObject, UpstreamObject, UpstreamSchema } from "../../domain/cutover";
import { someNames } from "../../domain/format";
import { HIDDEN_TABLE_PREFIX, PROGRESS_SCHEMA, SAVED_ROWS_SCHEMA } from "../../domain/names";
import { chooseTables } from "../../domain/selection";
import type { Connection } from "../../postgres/connection";
import type { QualifiedName } from "../../postgres/quote";
import { listNotCarried } from "../../upstream/not-carried";
import type { Session } from "../session";
import { liveExports } from "../verify/settle";
import type { DestinationSchema } from "./plan-types";
import type { GuardedTable } from "./row-guards";

/** Any DDL writes a new version of a row in one of these. VACUUM and ANALYZE write in place. */
const FINGERPRINTED = [
  ...["pg_proc", "pg_rewrite", "pg_policy", "pg_description", "pg_default_acl", "pg_operator", "pg_cast"],
  ...["pg_extension", "pg_statistic_ext", "pg_enum", "pg_event_trigger", "pg_sequence", "pg_trigger"],
  "pg_namespace WHERE nspname !~ '^pg_'",
  "pg_class WHERE relpersistence <> 't'",
  "pg_attribute WHERE attacl IS NOT NULL",
  "pg_type WHERE typrelid = 0 AND typelem = 0",
  "pg_constraint WHERE conrelid NOT IN (SELECT oid FROM pg_class WHERE relpersistence = 't')",
];

const BELONGINGS_SQL = `
  SELECT catalog, b.oid, relation AS "relationOid", relation::regclass::text AS relation, c.relispopulated AND c.relkind = 'm' AS populated,
    c.relforcerowsecurity AS "forcesRowSecurity", key_name AS "keyName", EXISTS (SELECT FROM pg_class WHERE relrowsecurity AND relforcerowsecurity AND key_name IS NOT NULL AND (
      oid IN (relation, referenced) OR oid IN (SELECT relid FROM pg_partition_tree(relation) UNION SELECT relid FROM pg_partition_tree(referenced)))) AS forced,
    CASE WHEN c.relrowsecurity AND catalog = 'pg_class'::regclass THEN ARRAY(SELECT quote_ident(rolname) FROM pg_roles r
      WHERE rolsuper OR rolbypassrls OR NOT c.relforcerowsecurity AND pg_has_role(r.oid, c.relowner, 'USAGE')) END AS "exemptRoles"
  FROM (
    SELECT tableoid, oid, oid, NULL, 0::oid FROM pg_class WHERE relkind IN ('r', 'p', 'm', 'S')
    UNION ALL SELECT tableoid, oid, conrelid, CASE contype WHEN 'f' THEN quote_ident(conname) END, confrelid FROM pg_constraint
    UNION ALL SELECT tableoid, oid, tgrelid, NULL, 0 FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL SELECT tableoid, oid, polrelid, NULL, 0 FROM pg_policy
    UNION ALL SELECT tableoid, oid, ev_class, NULL, 0 FROM pg_rewrite WHERE rulename <> '_RETURN'
  ) b (catalog, oid, relation, key_name, referenced) JOIN pg_class c ON c.oid = relation WHERE c.relnamespace <> 'pg_catalog'::regnamespace`;

interface Belonging {
  catalog: number;
  oid: number;
  relationOid: number;
  relation: string;
  populated: boolean;
  forcesRowSecurity: boolean;
  keyName: string | null;
  forced: boolean;
  exemptRoles: string[] | null;
}

async function dump(
  connection: Connection,
  url: string,
  destination: Connection,
  signal: AbortSignal,
): Promise<SchemaObject[]> {
  // pg_dump locks each table, which takes the privilege to read it.
  const withoutTables = await connection.rows<QualifiedName>(
    `SELECT nspname AS schema, relname AS name FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
     WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND nspname NOT IN ('pg_catalog', 'information_schema')
       AND (starts_with(relname, $1) OR NOT has_table_privilege(c.oid, 'SELECT') OR NOT has_schema_privilege(n.oid, 'USAGE'))`,
    [HIDDEN_TABLE_PREFIX],
  );
  const { application_name } = await connection.row<{ application_name: string }>("SHOW application_name");
  return dumpSchema({
    // Only a pg_dump as new as the destination knows what its SQL will mean there.
    binaries: await findBinaries({ majorMin: Math.max(connection.major, destination.major) }),
    url,
    reached: { address: connection.client.host, port: connection.client.port },
    applicationName: application_name,
    withoutSchemas: [PROGRESS_SCHEMA, SAVED_ROWS_SCHEMA],
    withoutTables,
    signal,
  });
}

async function readRole(connection: Connection): Promise<string> {
  return (await connection.row<{ role: string }>("SELECT quote_ident(current_user) AS role")).role;
}

export async function readFingerprint(session: Session): Promise<string> {
  const oids = liveExports(session).map(({ record }) => record.relationOid);
  return session.servers.catalog(async (upstream) => {
    const { tables } = await upstream.row<{ tables: string | null }>(
      "SELECT sum(hashoidextended(oid, 0)) AS tables FROM unnest($1::oid[]) oid",
      [oids],
    );
    return `${await readCatalogVersion(upstream, FINGERPRINTED)} ${tables ?? ""}`;
  });
}

interface Choices {
  byOid: Map<number, UpstreamObject["choice"]>;
  /** The replicated partitions of each table that is partitioned in the destination too. */
  leaves: Map<string, string[]>;
  notCarried: NotCarried[];
}

async function readChoices(session: Session, upstream: Connection): Promise<Choices> {
  const { definition, tableChoices } = session.worker.assignment;
  const tables = await listTables(upstream);
  const isExport = ({ oid }: { oid: number }): boolean => session.ledger.exportOf(oid) !== undefined;
  const leaves = new Map<string, string[]>();
  for (const { sqlName, ancestors } of tables.filter(isExport))
    for (const above of ancestors)
      leaves
        .set(above.sqlName, leaves.get(above.sqlName) ?? [])
        .get(above.sqlName)
        ?.push(sqlName);
  const rowless = tables.filter((table) => session.ownsPublications && (table.partitioned || table.unlogged));
  const empty = new Set(chooseTables(rowless, definition, tableChoices).map(({ table }) => table));
  const exported = new Set(tables.filter(isExport).map(({ sqlName }) => sqlName));

  const choiceOf = (table: (typeof tables)[number]): UpstreamObject["choice"] =>
    isExport(table) || leaves.has(table.sqlName) ? "replicated" : empty.has(table) ? "empty" : "unchosen";
  const withRows = tables.filter(
    ({ partitioned, ancestors }) => !partitioned && !ancestors.some(({ sqlName }) => exported.has(sqlName)),
  );
  const note = (code: string, choice: string, message: string, sql: (name: string) => string): NotCarried[] => {
    const names = withRows.filter((table) => choiceOf(table) === choice).map(({ sqlName }) => sqlName);
    return names.length > 0
      ? [{ code, message: `${message}: ${someNames(names)}.`, sql: names.map(sql).join("\n") }]
      : [];
  };
  return {
    byOid: new Map(tables.map((table) => [table.oid, choiceOf(table)])),
    leaves,
    notCarried: [
      ...note(
        "tables_not_chosen",
        "unchosen",
        "Tables that the source does not replicate",
        (name) => `-- Add ${JSON.stringify(name)} to the source, or copy it with pg_dump.`,
      ),
    ],
  };
}

/** A user mapping's options hold a password, which the store and the API must not. */
function withoutSecrets({ type, sql }: SchemaObject): string {
  return type === "USER MAPPING" ? sql.replace(/ OPTIONS \(\n[^]*$/, " OPTIONS (...);") : sql;
}

export async function readUpstreamSchema(
  session: Session,
  destination: Connection,
  signal: AbortSignal,
): Promise<UpstreamSchema> {
  // First, so that a change during the dump makes it differ.
  const fingerprint = await readFingerprint(session);
  const { database } = await destination.row<{ database: string }>("SELECT current_database() AS database");
  return session.servers.readers.use(signal, async (upstream) => {
    const dumped = await dump(upstream, session.definition.upstream_url, destination, signal);
    const choices = await readChoices(session, upstream);
    const belongings = new Map(
      (await upstream.rows<Belonging>(BELONGINGS_SQL)).map((row) => [`${row.catalog} ${row.oid}`, row]),
    );
    const objects = dumped.map((object): GuardedTable => {
      const found = belongings.get(`${object.catalogOid} ${object.oid}`);
      return {
        ...object,
        sql: withoutSecrets(object),
        relation: found?.relation ?? null,
        choice: choices.byOid.get(found?.relationOid ?? 0) ?? null,
        foreignKey: found?.keyName
          ? {
              name: found.keyName,
              leaves: choices.leaves.get(found.relation) ?? null,
              meetsForcedRowSecurity: found.forced,
            }
          : null,
        forcesRowSecurity: found?.forcesRowSecurity ?? false,
        exemptRoles: found?.exemptRoles ?? undefined,
        populated: found?.populated ?? false,
      };
    });
    return {
      readAt: new Date().toISOString(),
      fingerprint,
      role: await readRole(upstream),
      objects,
      notCarried: [...(await listNotCarried(upstream, database, session.publications)), ...choices.notCarried],
    };
  });
}

export async function readDestinationSchema(
  destination: Connection,
  { id, definition }: Assignment,
  signal: AbortSignal,
): Promise<DestinationSchema> {
  const needed = (await readExports(destination, id)).flatMap(
    ({ baseline }) => baseline?.definition.prerequisites ?? [],
  );
  const roles = await destination.rows<{ name: string; held: boolean }>(
    "SELECT quote_ident(rolname) AS name, pg_has_role(oid, 'USAGE') AS held FROM pg_roles",
  );
  const { bypasses } = await destination.row<{ bypasses: boolean }>(
    "SELECT rolsuper OR rolbypassrls AS bypasses FROM pg_roles WHERE rolname = current_user",
  );
  return {
    objects: await dump(destination, definition.destination_url, destination, signal),
    copied: new Set(needed.filter(({ kind }) => kind === "function" || kind === "type").map(({ oid }) => oid)),
    major: destination.major,
    role: await readRole(destination),
    bypassesRowSecurity: bypasses,
    roles: new Map(roles.map(({ name, held }) => [name, held])),
  };
}
