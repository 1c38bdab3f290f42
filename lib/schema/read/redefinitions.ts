/** A function or a text search configuration can be redefined with no trace in the tables that use it. */
import type { Connection } from "../../postgres/connection";
import { catalogColumnSql } from "../../postgres/features";
import type { Prerequisite, TableDefinition } from "./definition-types";

const digestSql = (value: string): string => `hashtextextended((${value})::text COLLATE "C", 0)::text`;

/** Of the `pg_proc` row in scope. */
export const functionDigestSql = (major: number): string =>
  digestSql(`ROW(prosrc, ${catalogColumnSql(major, "prosqlbody")}, proconfig, provolatile, proisstrict, prosecdef)`);

/** Of the `pg_ts_config` row named `g`. */
export const SEARCH_CONFIGURATION_DIGEST_SQL = digestSql(
  "ARRAY(SELECT ROW(maptokentype, mapdict) FROM pg_ts_config_map WHERE mapcfg = g.oid ORDER BY maptokentype, mapseqno)",
);

const digestsSql = (major: number): string => `
  SELECT 'function' AS kind, oid, ${functionDigestSql(major)} AS digest FROM pg_proc WHERE oid = ANY ($1::oid[])
  UNION ALL SELECT 'text search configuration', oid, ${SEARCH_CONFIGURATION_DIGEST_SQL} FROM pg_ts_config g WHERE oid = ANY ($1::oid[])`;

/** Those of the definitions that need something which has been redefined since they were read. */
export async function findRedefined(
  upstream: Connection,
  definitions: readonly TableDefinition[],
): Promise<Set<TableDefinition>> {
  const oids = new Set(
    definitions.flatMap(({ prerequisites }) => prerequisites.flatMap((o) => (o.digest ? o.oid : []))),
  );
  if (oids.size === 0) return new Set();
  const rows = await upstream.rows<Pick<Prerequisite, "kind" | "oid" | "digest">>(digestsSql(upstream.major), [
    [...oids],
  ]);
  const digests = new Map(rows.map(({ kind, oid, digest }) => [`${kind} ${oid}`, digest]));
  const differs = ({ kind, oid, digest }: Prerequisite): boolean =>
    digest !== undefined && (digests.get(`${kind} ${oid}`) ?? digest) !== digest;
  return new Set(definitions.filter(({ prerequisites }) => prerequisites.some(differs)));
}

/** What has been redefined between two definitions of one table. */
export function redefinedBetween(from: TableDefinition, to: TableDefinition): Prerequisite[] {
  return to.prerequisites.filter(({ kind, oid, digest }) =>
    from.prerequisites.some(
      (old) => old.kind === kind && old.oid === oid && old.digest !== undefined && old.digest !== digest,
    ),
  );
}

/** Takes an object from an earlier definition to a later. It may be run again, since several tables share the object. */
export function redefineSql(earlier: Prerequisite, object: Prerequisite): string[] {
  if (object.kind === "function") {
    // The user may have granted again what was revoked when the function was made.
    const wasShut = earlier.create.some((sql) => sql.startsWith("REVOKE"));
    const isDue = (sql: string): boolean => !sql.startsWith("CREATE CAST") && !(wasShut && sql.startsWith("REVOKE"));
    return earlier.create[0] === object.create[0] ? [] : object.create.filter(isDue);
  }
  if (object.kind !== "text search configuration" || earlier.digest === object.digest) return [];
  const [before, after] = [earlier.create.slice(1), object.create.slice(1)];
  const unmap = (sql: string): string => sql.replace(/ ADD MAPPING (FOR \S+) WITH .*$/s, " DROP MAPPING IF EXISTS $1");
  return [
    ...before.filter((sql) => !after.includes(sql)).map(unmap),
    ...after.filter((sql) => !before.includes(sql)).flatMap((sql) => [unmap(sql), sql]),
  ];
}
