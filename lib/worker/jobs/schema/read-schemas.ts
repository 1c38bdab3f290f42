import { findDumpPrograms } from "../../../cluster/dump-programs";
import { dumpSchema } from "../../../cluster/schema-dump";
import { readExports } from "../../../destination/progress/exports";
import { listOwnedTables } from "../../../destination/progress/ownership";
import { readLiftedStates } from "../../../destination/way-back/lifted";
import type { NotCarried, SchemaObject, UpstreamObject } from "../../../domain/jobs/cutover";
import { HIDDEN_TABLE_PREFIX, PROGRESS_SCHEMA, SAVED_ROWS_SCHEMA } from "../../../domain/names";
import type { Assignment } from "../../../domain/source/assignment";
import { isReverse } from "../../../domain/source/move";
import { chooseTables } from "../../../domain/source/selection";
import { needsOf } from "../../../export/former-needs";
import type { ExportRecord } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import { supports } from "../../../postgres/features";
import type { QualifiedName } from "../../../postgres/quote";
import { readRole } from "../../../postgres/sessions";
import { readExpressionSettings } from "../../../postgres/surroundings";
import { silencingParameter } from "../../../schema/dump/event-triggers";
import { withLiftedStates } from "../../../schema/dump/lifted-states";
import type { DestinationSchema, PresentObject, WantedObject, WantedSchema } from "../../../schema/dump/plan-types";
import { withWholeViews } from "../../../schema/dump/schema-compare";
import { readTableParts } from "../../../schema/dump/table-parts";
import { inDialectOf } from "../../../schema/read/dialect";
import { listTables } from "../../../schema/read/tables";
import { readCatalogVersion, readPolledVersion } from "../../../schema/read/versions";
import { summarizeContents } from "../../../upstream/cutover/contents";
import {
  findUnchosenChildren,
  listUnpublished,
  noteUnchosenChildren,
  noteUnchosenTables,
} from "../../../upstream/cutover/left-out";
import { listNotCarried } from "../../../upstream/cutover/not-carried";
import type { JobSession } from "../job-session";
import { liveExports } from "../verify/settle";

const LASTING = "NOT IN (SELECT oid FROM pg_class WHERE relpersistence = 't')";

/** Any DDL writes a new version of a row in one of these. VACUUM and ANALYZE write in place. */
const FINGERPRINTED = [
  ...["pg_proc", "pg_rewrite", "pg_policy", "pg_description", "pg_default_acl", "pg_operator", "pg_cast"],
  ...["pg_extension", "pg_statistic_ext", "pg_enum", "pg_event_trigger", "pg_sequence", "pg_trigger"],
  "pg_namespace WHERE nspname !~ '^pg_'",
  "pg_class WHERE relpersistence <> 't'",
  `pg_attribute WHERE attnum > 0 AND attrelid ${LASTING}`,
  `pg_attrdef WHERE adrelid ${LASTING}`,
  "pg_type WHERE typrelid = 0 AND typelem = 0",
  `pg_constraint WHERE conrelid ${LASTING}`,
];

const BELONGINGS_SQL = `
  SELECT catalog, b.oid, relation AS "relationOid", relation::regclass::text AS relation, c.relispopulated AND c.relkind = 'm' AS populated,
    CASE c.relkind WHEN 'm' THEN concat(c.oid, ' ', c.xmin) END AS version,
    c.relforcerowsecurity AS "forcesRowSecurity", key_name AS "keyName", EXISTS (SELECT FROM pg_class WHERE relrowsecurity AND relforcerowsecurity AND key_name IS NOT NULL AND (
      oid IN (relation, referenced) OR oid IN (SELECT relid FROM pg_partition_tree(relation) UNION SELECT relid FROM pg_partition_tree(referenced)))) AS forced,
    CASE WHEN c.relrowsecurity AND catalog = 'pg_class'::regclass THEN ARRAY(SELECT quote_ident(rolname) FROM pg_roles r
      WHERE rolsuper OR rolbypassrls OR NOT c.relforcerowsecurity AND pg_has_role(r.oid, c.relowner, 'USAGE')) END AS "exemptRoles"
  FROM (
    SELECT tableoid, oid, oid, NULL, 0::oid FROM pg_class WHERE relkind IN ('r', 'p', 'm', 'v', 'S')
    UNION ALL SELECT 'pg_class'::regclass, indexrelid, indrelid, NULL, 0 FROM pg_index
    UNION ALL SELECT tableoid, oid, adrelid, NULL, 0 FROM pg_attrdef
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
  version: string | null;
  forcesRowSecurity: boolean;
  keyName: string | null;
  forced: boolean;
  exemptRoles: string[] | null;
}

async function dump(
  connection: Connection,
  url: string,
  otherMajor: number | undefined,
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
  const objects = await dumpSchema({
    // Only a pg_dump as new as the destination knows what its SQL will mean there, and only the same one prints both alike.
    binaries: await findDumpPrograms(Math.max(connection.major, otherMajor ?? 0)),
    url,
    reached: { address: connection.client.host, port: connection.client.port },
    applicationName: application_name,
    withoutSchemas: [PROGRESS_SCHEMA, SAVED_ROWS_SCHEMA],
    withoutTables,
    signal,
  });
  const olderMajor = Math.min(connection.major, otherMajor ?? Infinity);
  return objects.map((object) => ({ ...object, sql: inDialectOf(olderMajor, object.sql) }));
}

/** Gives a function that finds what the catalog adds to an entry. */
async function readBelongings(
  connection: Connection,
  dumped: readonly SchemaObject[],
): Promise<(object: SchemaObject) => Partial<Belonging> & Pick<WantedObject, "parts">> {
  const rows = await connection.rows<Belonging>(BELONGINGS_SQL);
  const byAddress = new Map(rows.map((row) => [`${row.catalog} ${row.oid}`, row]));
  const parts = await readTableParts(
    connection,
    dumped.filter(({ type }) => type === "TABLE").map(({ oid }) => oid),
  );
  return ({ type, catalogOid, oid }) => ({
    ...byAddress.get(`${catalogOid} ${oid}`),
    parts: type === "TABLE" ? parts.get(oid) : undefined,
  });
}

export async function readFingerprint(session: JobSession): Promise<string> {
  const oids = liveExports(session).map(({ record }) => record.relationOid);
  return session.connections.catalog(async (upstream) => {
    const { tables } = await upstream.row<{ tables: string | null }>(
      "SELECT sum(hashoidextended(oid, 0)) AS tables FROM unnest($1::oid[]) oid",
      [oids],
    );
    return `${await readCatalogVersion(upstream, FINGERPRINTED)} ${tables ?? ""}`;
  });
}

/** While it stays the same, neither a source's look at the catalog nor a dump would find anything new. */
export function readWholeCatalogVersion(session: JobSession): Promise<string> {
  const dumped = FINGERPRINTED.map((rows) => rows.replace(/ WHERE .*/s, ""));
  return session.connections.catalog((upstream) => readPolledVersion(upstream, dumped));
}

interface Choices {
  byOid: Map<number, UpstreamObject["choice"]>;
  /** The replicated partitions of each table that is partitioned in the destination too. */
  leaves: Map<string, string[]>;
  notCarried: NotCarried[];
}

async function readChoices(session: JobSession, upstream: Connection): Promise<Choices> {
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
  const unchosen = withRows.filter((table) => choiceOf(table) === "unchosen").map(({ sqlName }) => sqlName);
  const chosen = tables.filter((table) => choiceOf(table) !== "unchosen").map(({ oid }) => oid);
  const children = await findUnchosenChildren(upstream, chosen);
  return {
    byOid: new Map(tables.map((table) => [table.oid, choiceOf(table)])),
    leaves,
    notCarried: [
      ...noteUnchosenChildren(
        definition.name,
        children.filter(({ child }) => tableChoices[child]?.chosen !== false),
      ),
      ...(await listUnpublished(upstream, definition.publication, chosen)),
      ...noteUnchosenTables(unchosen),
    ],
  };
}

/** A user mapping's options hold a password, which the store and the API must not. */
function withoutSecrets({ type, sql }: SchemaObject): string {
  if (type !== "USER MAPPING") return sql;
  return sql.replace(/(\n {4}(?:"[^"]*"|[^" ])+) (?:'[^']*')+/g, (option, name: string) =>
    name.trim() === "password_required" ? option : `${name} '...'`,
  );
}

export async function readUpstreamSchema(
  session: JobSession,
  destination: Connection,
  signal: AbortSignal,
): Promise<WantedSchema> {
  // First, so that a change during the dump makes it differ.
  const fingerprint = await readFingerprint(session);
  return session.connections.readers.use(signal, async (upstream) => {
    const dumped = await dump(upstream, session.definition.upstream_url, destination.major, signal);
    const choices = await readChoices(session, upstream);
    const belongingOf = await readBelongings(upstream, dumped);
    const objects = dumped.map((object): WantedObject => {
      const found = belongingOf(object);
      return {
        ...object,
        sql: withoutSecrets(object),
        relation: found.relation ?? null,
        choice: choices.byOid.get(found.relationOid ?? 0) ?? null,
        foreignKey: found.keyName
          ? {
              name: found.keyName,
              leaves: choices.leaves.get(found.relation ?? "") ?? null,
              meetsForcedRowSecurity: found.forced ?? false,
            }
          : null,
        forcesRowSecurity: found.forcesRowSecurity ?? false,
        exemptRoles: found.exemptRoles ?? undefined,
        populated: object.type === "MATERIALIZED VIEW" && found.populated === true,
        version: object.type === "MATERIALIZED VIEW" ? (found.version ?? undefined) : undefined,
        parts: found.parts,
      };
    });
    return {
      readAt: new Date().toISOString(),
      fingerprint,
      role: await readRole(upstream),
      major: upstream.major,
      surroundings: await readExpressionSettings(upstream),
      objects,
      contents: await summarizeContents(upstream),
      notCarried: [...(await listNotCarried(upstream, session.publications)), ...choices.notCarried],
    };
  });
}

async function readPresentObjects(
  destination: Connection,
  url: string,
  upstreamMajor: number | undefined,
  signal: AbortSignal,
): Promise<PresentObject[]> {
  const dumped = withWholeViews(await dump(destination, url, upstreamMajor, signal));
  const belongingOf = await readBelongings(destination, dumped);
  const identities = await destination.rows<{ identity: string | null }>(
    `SELECT CASE WHEN catalog <> 0 THEN (pg_identify_object(catalog, oid, 0)).identity END AS identity
     FROM unnest($1::oid[], $2::oid[]) WITH ORDINALITY entry (catalog, oid, place) ORDER BY place`,
    [dumped.map(({ catalogOid }) => catalogOid), dumped.map(({ oid }) => oid)],
  );
  const tables = new Map(dumped.filter(({ type }) => type === "TABLE").map((table) => [table.id, table]));
  return dumped.map((object, place) => {
    // Row security has no row in any catalog.
    const [table] = object.type === "ROW SECURITY" ? object.needs.flatMap((id) => tables.get(id) ?? []) : [];
    const { relation = null } = belongingOf(table ?? object);
    const { parts } = belongingOf(object);
    return { ...object, relation, parts, identity: identities[place]?.identity ?? "" };
  });
}

function tagsOf(record: ExportRecord): string[] {
  return [`${record.table.name} in schema ${record.table.schema}`, ...needsOf(record.baseline)];
}

export async function readDestinationSchema(
  destination: Connection,
  { id, definition, move }: Assignment,
  upstream: WantedSchema,
  signal: AbortSignal,
): Promise<DestinationSchema> {
  const own = await readExports(destination, id);
  const all = [...own];
  for (const other of new Set((await listOwnedTables(destination)).map(({ sourceId }) => sourceId)))
    if (other !== id) all.push(...(await readExports(destination, other)));
  const baselines = own.flatMap(({ state, baseline }) => (state.name === "dropped" ? [] : (baseline ?? [])));
  const needed = baselines.flatMap((baseline) => baseline.destination.prerequisites);
  const roles = await destination.rows<{ name: string; held: boolean }>(
    "SELECT quote_ident(rolname) AS name, pg_has_role(oid, 'USAGE') AS held FROM pg_roles",
  );
  const maySet = supports(destination.major, "parameterGrants")
    ? `has_parameter_privilege('${silencingParameter(destination.major)[0]}', 'SET')`
    : "rolsuper";
  const rights = await destination.row<Pick<DestinationSchema, "bypassesRowSecurity" | "maySilenceEvents">>(
    `SELECT rolsuper OR rolbypassrls AS "bypassesRowSecurity", ${maySet} AS "maySilenceEvents" FROM pg_roles WHERE rolname = current_user`,
  );
  const objects = await readPresentObjects(destination, definition.destination_url, upstream.major, signal);
  return {
    objects: isReverse(move) ? withLiftedStates(objects, await readLiftedStates(destination, id)) : objects,
    copied: new Set(needed.filter(({ kind }) => kind === "function" || kind === "type").map(({ oid }) => oid)),
    appendOnly: new Set(baselines.filter(({ appendOnly }) => appendOnly).map((baseline) => baseline.definition.oid)),
    living: new Set(all.filter(({ state }) => state.name !== "dropped").flatMap(tagsOf)),
    outlived: new Set(own.flatMap((one) => [...(one.state.name === "dropped" ? tagsOf(one) : []), ...one.formerNeeds])),
    keepsDefaultGrants: definition.default_privileges === "keep",
    major: destination.major,
    role: await readRole(destination),
    ...rights,
    roles: new Map(roles.map(({ name, held }) => [name, held])),
  };
}
