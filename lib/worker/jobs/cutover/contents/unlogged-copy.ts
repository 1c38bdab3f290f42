/** Copies unlogged tables whole: in the pause, and before it as a trial. A table that is refused costs no other its rows. */
import type pg from "pg";
import { dropRefusingRuleSql } from "../../../../destination/refusing-rule";
import { someNames } from "../../../../domain/format";
import type { NotCarried } from "../../../../domain/jobs/cutover";
import type { Connection } from "../../../../postgres/connection";
import { tryPipeCopy } from "../../../../postgres/copy";
import { quoteIdentifiers } from "../../../../postgres/quote";
import { leaveSql } from "../../../../postgres/surroundings";
import { isRefusal } from "../../../../schema/ddl/ddl-observer";
import { silenced } from "../../../../schema/dump/event-triggers";
import { listRuleNames } from "../../../../upstream/cutover/contents";
import { readFirstSettingsSql } from "../../../../upstream/cutover/unstreamed-tables";
import { afterCreation, refusalOf, REMOVE_THE_CAUSE, type Sides, type Trial } from "./sides";
import {
  planUnlogged,
  UNLOGGED_MARK,
  unloggedRowsLost,
  type UnloggedPlan,
  type UnloggedTable,
} from "./unlogged-tables";

/** A schema that was loaded beforehand has triggers, keys and row security already, which must not act on a copy. */
const OBSTACLES_SQL = `
  SELECT format('ALTER TABLE ONLY %s DISABLE TRIGGER %I', tgrelid::regclass, tgname) AS lift,
    format('ALTER TABLE ONLY %s ENABLE %s TRIGGER %I', tgrelid::regclass, CASE tgenabled WHEN 'A' THEN 'ALWAYS' END, tgname) AS restore
  FROM pg_trigger WHERE tgrelid = ANY ($1) AND NOT tgisinternal AND tgenabled IN ('O', 'A')
  UNION ALL SELECT format('ALTER TABLE %s ALTER CONSTRAINT %I DEFERRABLE', conrelid::regclass, conname),
    format('ALTER TABLE %s ALTER CONSTRAINT %I NOT DEFERRABLE', conrelid::regclass, conname)
  FROM pg_constraint WHERE conrelid = ANY ($1) AND contype = 'f' AND conparentid = 0 AND NOT condeferrable
  UNION ALL SELECT format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', oid::regclass),
    format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', oid::regclass)
  FROM pg_class WHERE oid = ANY ($1) AND relforcerowsecurity`;

const KEYS_SQL = `
  SELECT format('%s.%I', connamespace::regnamespace, conname) AS name, convalidated AS "isValid",
    format('%s %s', conrelid::regclass, pg_get_constraintdef(oid)) AS definition
  FROM pg_constraint WHERE conrelid = ANY ($1) AND contype = 'f' AND conparentid = 0`;

export interface UnloggedCopy {
  rows: number;
  notCarried: NotCarried[];
}

type Copies = UnloggedPlan["copies"];

/**
 * The destination's foreign keys that the upstream does not vouch for. While writes go on, the tables are not of one
 * moment, so a trial that checked the others would raise false alarms.
 */
async function listDoubtfulKeys({ upstream, destination }: Sides, copies: Copies): Promise<string[]> {
  const keysOf = (
    side: Connection,
    oids: number[],
  ): Promise<{ name: string; isValid: boolean; definition: string }[]> => side.rows(KEYS_SQL, [oids]);
  const theirs = await keysOf(
    upstream,
    copies.map(({ table }) => table.oid),
  );
  const vouched = new Set(theirs.filter(({ isValid }) => isValid).map(({ definition }) => definition));
  const ours = await keysOf(
    destination,
    copies.map(({ target }) => target),
  );
  return ours.filter(({ definition }) => !vouched.has(definition)).map(({ name }) => name);
}

/** Gives the number of rows, and adds the tables that are refused to `refusals`. */
async function pipeAll(
  { upstream, destination }: Sides,
  copies: Copies,
  refusals: Map<UnloggedTable, pg.DatabaseError>,
): Promise<number> {
  await destination.execute(`TRUNCATE ${copies.map(({ table }) => `ONLY ${table.sqlName}`).join(", ")}`);
  await destination.execute(`SET CONSTRAINTS ALL DEFERRED; ${await readFirstSettingsSql(upstream)}`);
  let rows = 0;
  for (const { table } of copies) {
    const what = `${table.sqlName} ${table.columns.length > 0 ? `(${quoteIdentifiers(table.columns)})` : ""}`;
    const refusal = await refusalOf(destination, async () => {
      rows += await tryPipeCopy(
        { connection: upstream, sql: `COPY ${what} TO STDOUT` },
        { connection: destination, sql: `COPY ${what} FROM STDIN` },
        isRefusal,
      );
    });
    if (refusal) refusals.set(table, refusal);
  }
  return rows;
}

/** The cutover adds the upstream's checks and foreign keys again after the copy, but its indexes before. */
async function describeRefusal(
  { upstream, destination }: Sides,
  tables: readonly UnloggedTable[],
  refusal: pg.DatabaseError,
  trial: Trial | null,
): Promise<NotCarried> {
  const named = tables.find(({ schema, name }) => schema === refusal.schema && name === refusal.table);
  const subjects = named ? [named] : tables;
  const indexes = [];
  for (const { oid } of subjects) indexes.push(...(await listRuleNames(upstream, oid, "indexes")));
  const drop = await dropRefusingRuleSql(destination, refusal, indexes);
  const names = subjects.map(({ sqlName }) => sqlName);
  const sql =
    drop && afterCreation(trial, ({ type, relation }) => type === "TABLE" && names.includes(relation ?? ""), drop);
  return unloggedRowsLost(someNames(names), refusal.message, sql ? { sql } : { sql, remedy: REMOVE_THE_CAUSE });
}

/** In a transaction of the destination, which a trial's caller rolls back. It replaces what an earlier try has copied. */
export async function copyUnlogged(
  sides: Sides,
  tables: readonly UnloggedTable[],
  trial: Trial | null,
): Promise<UnloggedCopy> {
  const { destination, marks } = sides;
  const { copies, notCarried } = await planUnlogged(sides, tables);
  if (copies.length === 0) return { rows: 0, notCarried };
  const targets = copies.map(({ target }) => target);
  const obstacles = await destination.rows<{ lift: string; restore: string }>(OBSTACLES_SQL, [targets]);
  const alter = (step: "lift" | "restore"): Promise<number> =>
    destination.execute(silenced(destination, obstacles.map((obstacle) => obstacle[step]).join(";\n")));
  const checked = trial ? await listDoubtfulKeys(sides, copies) : ["ALL"];
  const refusals = new Map<UnloggedTable, pg.DatabaseError>();
  let rows = 0;
  const refusal = await refusalOf(destination, async () => {
    await alter("lift");
    if (!trial) await marks.add(UNLOGGED_MARK, targets);
    rows = await pipeAll(sides, copies, refusals);
    // In a trial, a key that misses the rows of a refused table is no finding of its own.
    if (checked.length > 0 && !(trial && refusals.size > 0))
      await destination.execute(`SET CONSTRAINTS ${checked.join(", ")} IMMEDIATE`);
    await destination.execute(leaveSql());
    if (!trial) await alter("restore");
  });
  for (const [table, error] of refusals) notCarried.push(await describeRefusal(sides, [table], error, trial));
  if (!refusal) return { rows, notCarried };
  const all = copies.map(({ table }) => table);
  const item = await describeRefusal(sides, all, refusal, trial);
  const others = all.length > 1 && !trial ? " No other unlogged table was copied either." : "";
  return { rows: 0, notCarried: [...notCarried, { ...item, message: item.message + others }] };
}
