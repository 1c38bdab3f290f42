/** The rows of unlogged tables, which no stream shows. This finds those that the pause can copy. */
import type { Mending, NotCarried } from "../../../../domain/jobs/cutover";
import { chooseTables } from "../../../../domain/source/selection";
import type { Connection } from "../../../../postgres/connection";
import { quoteIdentifier } from "../../../../postgres/quote";
import { saveFirstSql } from "../../../../schema/dump/save-first";
import { listTables } from "../../../../schema/read/tables";
import { IS_READABLE_SQL, READING_GRANTS_SQL, STORED_COLUMNS_SQL } from "../../../../upstream/cutover/contents";
import { readFirstSettingsSql } from "../../../../upstream/cutover/unstreamed-tables";
import type { JobSession } from "../../job-session";
import { onUpstream, type Sides } from "./sides";

export const UNLOGGED_MARK = "unlogged table";

const TABLES_SQL = `
  SELECT c.oid, format('%I.%I', nspname, relname) AS "sqlName", nspname AS schema, relname AS name,
    ${STORED_COLUMNS_SQL} AS columns, ${IS_READABLE_SQL} AS "isReadable", ${READING_GRANTS_SQL} AS "readingGrants",
    pg_table_size(c.oid)::float8 AS bytes
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = ANY ($1) ORDER BY 2`;

/** The table, and those that must be emptied with it. */
const REFERRERS_SQL = `
  WITH RECURSIVE referrers (oid) AS (
    SELECT $1::oid UNION SELECT conrelid FROM pg_constraint JOIN referrers r ON r.oid = confrelid WHERE contype = 'f')
  SELECT oid::regclass::text AS name FROM referrers`;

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

export function unloggedRowsLost(name: string, reason: string, mending: Mending): NotCarried {
  const message = `The rows of the unlogged table ${name} cannot be copied: ${reason}.`;
  return { code: "unlogged_rows", message, ...mending };
}

async function makeRoomSql({ destination, roles }: Sides, target: number): Promise<string> {
  const names = (await destination.rows<{ name: string }>(REFERRERS_SQL, [target])).map(({ name }) => name);
  return saveFirstSql(
    quoteIdentifier(roles.own),
    names.map((name) => ({ name, query: `TABLE ONLY ${name}` })),
    `TRUNCATE ${names.map((name) => `ONLY ${name}`).join(", ")};`,
  );
}

/** In a transaction of the destination, which has the tables by then. */
export async function planUnlogged(sides: Sides, tables: readonly UnloggedTable[]): Promise<UnloggedPlan> {
  const { upstream, destination, roles, marks } = sides;
  const plan: UnloggedPlan = { copies: [], notCarried: [] };
  const settings = await readFirstSettingsSql(upstream);
  const hasRows = async (name: string): Promise<boolean> => {
    await destination.execute(`SAVEPOINT look; ${settings}`);
    const found = await destination.execute(`SELECT FROM ONLY ${name} LIMIT 1`);
    await destination.execute("ROLLBACK TO look; RELEASE look");
    return found > 0;
  };
  for (const table of tables) {
    const { sqlName } = table;
    const refuse = (reason: string, mending: Mending): unknown =>
      plan.notCarried.push(unloggedRowsLost(sqlName, reason, mending));
    const [target] = await destination.rows<{ oid: number; isOurs: boolean; isReadable: boolean; hasPages: boolean }>(
      `SELECT c.oid, pg_has_role(relowner, 'USAGE') AS "isOurs", ${IS_READABLE_SQL} AS "isReadable", pg_relation_size(c.oid) > 0 AS "hasPages"
       FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE (nspname, relname) = ($1, $2)`,
      [table.schema, table.name],
    );
    const holdsOthersRows = async ({ oid, hasPages, isReadable }: NonNullable<typeof target>): Promise<boolean> =>
      hasPages &&
      (await marks.amongCarriedWhole(UNLOGGED_MARK, [oid])).size === 0 &&
      (!isReadable || (await hasRows(sqlName)));

    if (!table.isReadable) refuse("Tidemark's role may not read them all", { sql: onUpstream(table.readingGrants) });
    else if (!target)
      refuse("the destination lacks the table", {
        sql: null,
        remedy: { text: "Run the SQL of the item rejected, or add to the source the tables that this one needs." },
      });
    else if (!target.isOurs)
      refuse("another role owns the destination's table", {
        sql: `ALTER TABLE ${sqlName} OWNER TO ${quoteIdentifier(roles.own)};`,
      });
    else if (await holdsOthersRows(target))
      refuse("the destination's table has rows of its own, which the SQL moves to the schema tidemark_saved", {
        sql: await makeRoomSql(sides, target.oid),
      });
    else plan.copies.push({ table, target: target.oid });
  }
  return plan;
}
