/** PostgreSQL refuses to update or delete from a published table without a fitting identity, so fixes give it one first. */
import type { Connection } from "../../postgres/connection";
import { supports } from "../../postgres/features";
import {
  readIdentityLimits,
  refusesWrites,
  safeIdentitySql,
  type IdentityLimits,
} from "../../schema/read/identity-limits";

/** What the fixes do to the user's publication. */
export interface PublicationChange {
  name: string;
  /** The OIDs of the tables that it gains, partitions included. */
  gains: ReadonlySet<number>;
  publishesUpdatesOrDeletes: boolean;
  publishesGeneratedColumns: boolean;
  viaRoot: boolean;
}

export interface IdentityPlan {
  sql: string[];
  /** The tables whose writes would fail, and which no statement can safely mend. */
  unmendable: IdentityLimits[];
}

export const IDENTITY_IN_WORDS =
  "a primary key, or a unique index on NOT NULL columns as its replica identity, such that each of its publications " +
  "sends those columns and filters on no other";

const FAMILIES_SQL = `
  WITH RECURSIVE family (oid) AS (
    SELECT unnest($1::oid[])
    UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = family.oid
          JOIN pg_class child ON child.oid = inhrelid AND child.relispartition)
  SELECT oid, ARRAY(SELECT attname::text FROM pg_attribute
                    WHERE attrelid = oid AND attgenerated = 's' AND NOT attisdropped) AS generated
  FROM family JOIN pg_class USING (oid) WHERE relkind = 'r' OR $2`;

/** What keeps these tables and their partitions writable once they are logged, and the publication is changed. */
export async function planIdentities(
  connection: Connection,
  oids: readonly number[],
  change: PublicationChange | null,
): Promise<IdentityPlan> {
  const { major } = connection;
  // Changes that are sent under a partitioned table's name are described by that table's identity.
  const family = await connection.rows<{ oid: number; generated: string[] }>(FAMILIES_SQL, [
    oids,
    change?.viaRoot ?? false,
  ]);
  const generated = new Map(family.map((table) => [table.oid, table.generated]));
  const plan: IdentityPlan = { sql: [], unmendable: [] };
  for (const before of await readIdentityLimits(connection, [...generated.keys()])) {
    const stored = supports(major, "publishedGeneratedColumns") ? (generated.get(before.oid) ?? []) : [];
    const table = change ? afterChange(before, change, stored) : before;
    if (!refusesWrites(table, major)) continue;
    const sql = safeIdentitySql(table, major);
    if (sql) plan.sql.push(sql);
    else plan.unmendable.push(table);
  }
  return plan;
}

function afterChange(table: IdentityLimits, change: PublicationChange, generated: string[]): IdentityLimits {
  const { name, publishesUpdatesOrDeletes } = change;
  const publications = table.publications.map((one) =>
    one.name === name ? { ...one, publishesUpdatesOrDeletes } : one,
  );
  const omittedGenerated = change.publishesGeneratedColumns ? [] : generated;
  if (change.gains.has(table.oid))
    publications.push({
      name,
      publishesUpdatesOrDeletes,
      columnList: null,
      hasFilter: false,
      filterColumns: [],
      omittedGenerated,
    });
  return { ...table, publications };
}
