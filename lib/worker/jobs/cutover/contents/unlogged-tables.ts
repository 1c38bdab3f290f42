/** The rows of unlogged tables, which no stream shows. They are copied whole in the pause. */
import type { NotCarried } from "../../../../domain/jobs/cutover";
import { chooseTables } from "../../../../domain/source/selection";
import type { Connection } from "../../../../postgres/connection";
import { pipeCopy } from "../../../../postgres/copy";
import { quoteIdentifier, quoteIdentifiers } from "../../../../postgres/quote";
import { listTables } from "../../../../schema/read/tables";
import { IS_READABLE_SQL, READING_GRANTS_SQL, STORED_COLUMNS_SQL } from "../../../../upstream/cutover/contents";
import { readIn, readSurroundings } from "../../../../upstream/cutover/unstreamed-tables";
import type { JobSession } from "../../job-session";
import { onUpstream, type Sides } from "./sides";

const MARK = "unlogged table";

const TABLES_SQL = `
  SELECT c.oid, format('%I.%I', nspname, relname) AS "sqlName", nspname AS schema, relname AS name,
    ${STORED_COLUMNS_SQL} AS columns, ${IS_READABLE_SQL} AS "isReadable", ${READING_GRANTS_SQL} AS "readingGrants",
    pg_table_size(c.oid)::float8 AS bytes
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = ANY ($1) ORDER BY 2`;

/** A schema that was loaded beforehand has triggers, keys and row security already, which must not act on a copy. */
const OBSTACLES_SQL = `
  SELECT format('ALTER TABLE ONLY %s DISABLE TRIGGER %I', tgrelid::regclass, tgname) AS lift,
    format('ALTER TABLE ONLY %s ENABLE %s TRIGGER %I', tgrelid::regclass, CASE tgenabled WHEN 'A' THEN 'ALWAYS' END, tgname) AS restore
  FROM pg_trigger WHERE tgrelid = ANY ($1) AND NOT tgisinternal AND tgenabled IN ('O', 'A')
  UNION ALL SELECT format('ALTER TABLE %s ALTER CONSTRAINT %I DEFERRABLE', conrelid::regclass, conname),
    format('ALTER TABLE %s ALTER CONSTRAINT %I NOT DEFERRABLE', conrelid::regclass, conname)
  FROM pg_constraint WHERE conrelid = ANY ($1) AND confrelid = ANY ($1) AND conparentid = 0 AND NOT condeferrable
  UNION ALL SELECT format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', oid::regclass),
    format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', oid::regclass)
  FROM pg_class WHERE oid = ANY ($1) AND relforcerowsecurity`;

export interface UnloggedTable {
  oid: number;
  sqlName: string;
  schema: string;
  name: string;
  columns: string[];
  isReadable: boolean;
  readingGrants: string;
  bytes: number;
}

export interface UnloggedPlan {
  /** Each with the OID of its table in the destination. */
  copies: { table: UnloggedTable; target: number }[];
  /** Those that the destination does not have yet. */
  absent: UnloggedTable[];
  notCarried: NotCarried[];
}

export async function listUnloggedTables(session: JobSession, upstream: Connection): Promise<UnloggedTable[]> {
  const { definition, tableChoices } = session.worker.assignment;
  const hasAny = await upstream.execute("SELECT FROM pg_class WHERE relpersistence = 'u' AND relkind = 'r' LIMIT 1");
  if (!session.ownsPublications || !hasAny) return [];
  const unlogged = (await listTables(upstream)).filter((table) => table.unlogged && !table.partitioned);
  const chosen = chooseTables(unlogged, definition, tableChoices);
  return upstream.rows<UnloggedTable>(TABLES_SQL, [chosen.map(({ table }) => table.oid)]);
}

export function unloggedRowsLost(name: string, reason: string, sql: string | null): NotCarried {
  return { code: "unlogged_rows", message: `The rows of the unlogged table ${name} cannot be copied: ${reason}.`, sql };
}

export async function planUnlogged(sides: Sides, tables: readonly UnloggedTable[]): Promise<UnloggedPlan> {
  const { upstream, destination, roles, marks } = sides;
  const plan: UnloggedPlan = { copies: [], absent: [], notCarried: [] };
  if (tables.length === 0) return plan;
  const surroundings = await readSurroundings(upstream);
  for (const table of tables) {
    const { sqlName } = table;
    const refuse = (reason: string, sql: string): unknown =>
      plan.notCarried.push(unloggedRowsLost(sqlName, reason, sql));
    const [target] = await destination.rows<{ oid: number; isOurs: boolean; isReadable: boolean; hasPages: boolean }>(
      `SELECT c.oid, pg_has_role(relowner, 'USAGE') AS "isOurs", ${IS_READABLE_SQL} AS "isReadable", pg_relation_size(c.oid) > 0 AS "hasPages"
       FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE (nspname, relname) = ($1, $2)`,
      [table.schema, table.name],
    );
    const holdsOthersRows = async ({ oid, hasPages, isReadable }: NonNullable<typeof target>): Promise<boolean> =>
      hasPages &&
      (await marks.among(MARK, [oid])).size === 0 &&
      (!isReadable || (await readIn(surroundings, destination, `SELECT FROM ONLY ${sqlName} LIMIT 1`)) !== undefined);

    if (!table.isReadable) refuse("Tidemark's role may not read them all", onUpstream(table.readingGrants));
    else if (!target) plan.absent.push(table);
    else if (!target.isOurs)
      refuse(
        "another role owns the destination's table",
        `ALTER TABLE ${sqlName} OWNER TO ${quoteIdentifier(roles.own)};`,
      );
    else if (await holdsOthersRows(target))
      refuse("the destination's table has rows of its own", `TRUNCATE ONLY ${sqlName} CASCADE;`);
    else plan.copies.push({ table, target: target.oid });
  }
  return plan;
}

/** Replaces what an earlier try has copied, in one transaction. Gives the number of rows. */
export async function copyUnlogged(
  { upstream, destination, marks }: Sides,
  copies: UnloggedPlan["copies"],
): Promise<number> {
  if (copies.length === 0) return 0;
  const targets = copies.map(({ target }) => target);
  const surroundings = await readSurroundings(upstream);
  await marks.prepare();
  return destination.transaction(async () => {
    const obstacles = await destination.rows<{ lift: string; restore: string }>(OBSTACLES_SQL, [targets]);
    for (const { lift } of obstacles) await destination.execute(lift);
    await marks.add(MARK, targets);
    await destination.execute(`TRUNCATE ${copies.map(({ table }) => `ONLY ${table.sqlName}`).join(", ")}`);
    await destination.execute(`SET CONSTRAINTS ALL DEFERRED; ${surroundings}`);
    let rows = 0;
    for (const { table } of copies) {
      const what = `${table.sqlName} ${table.columns.length > 0 ? `(${quoteIdentifiers(table.columns)})` : ""}`;
      rows += await pipeCopy(
        { connection: upstream, sql: `COPY ${what} TO STDOUT` },
        { connection: destination, sql: `COPY ${what} FROM STDIN` },
      );
    }
    await destination.execute("SET CONSTRAINTS ALL IMMEDIATE");
    for (const { restore } of obstacles) await destination.execute(restore);
    return rows;
  });
}
