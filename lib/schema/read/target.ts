import type { Connection } from "../../postgres/connection";
import type { QualifiedName } from "../../postgres/quote";
import { jsonListSql, userColumnsSql } from "./sql";
import type { IndexedColumn, TargetTable } from "./types";

interface BtreeIndex {
  isUniqueKey: boolean;
  columns: IndexedColumn[];
}

type TargetRow = Omit<TargetTable, "uniqueKeys" | "indexedColumns"> & { place: number; indexes: BtreeIndex[] };

const COLUMNS = jsonListSql(
  `json_build_object('name', a.attname, 'type', format_type(a.atttypid, a.atttypmod), 'baseType', format_type(base.oid, -1),
     'generated', a.attgenerated <> '', 'alwaysIdentity', a.attidentity = 'a',
     'required', (a.attnotnull OR base.not_null) AND NOT (a.atthasdef OR base.has_default) AND a.attidentity = '')`,
  "a.attnum",
  `pg_attribute a, LATERAL (
     WITH RECURSIVE layer (oid, under, not_null, has_default) AS (
       SELECT oid, typbasetype, typnotnull, typdefaultbin IS NOT NULL FROM pg_type WHERE oid = a.atttypid
       UNION ALL SELECT t.oid, t.typbasetype, not_null OR t.typnotnull, has_default
       FROM layer, LATERAL (SELECT * FROM pg_type WHERE oid = under LIMIT 1) t)
     SELECT * FROM layer WHERE under = 0) base
   WHERE ${userColumnsSql("a", "c.oid")}`,
);

// Strategy 3 of a B-tree operator family is its equality.
const EQUALS = `(
  SELECT format('%sOPERATOR(%s.%s)', (SELECT format('COLLATE %s.%I ', collnamespace::regnamespace, collname) FROM pg_collation
    WHERE oid = i.indcollation[place] AND oid <> a.attcollation), o.oprnamespace::regnamespace, o.oprname)
  FROM pg_opclass class JOIN pg_amop member ON (member.amopfamily, member.amoplefttype, member.amoprighttype, member.amopstrategy)
    = (class.opcfamily, class.opcintype, class.opcintype, 3)
  JOIN pg_operator o ON o.oid = member.amopopr WHERE class.oid = i.indclass[place])`;

const INDEXES = jsonListSql(
  `json_build_object('columns', coalesce(key.columns, '[]'),
     'isUniqueKey', i.indisunique AND i.indimmediate AND key.not_null_count = i.indnkeyatts)`,
  "NOT i.indisprimary, i.indnkeyatts, i.indexrelid",
  `pg_index i, LATERAL (
     SELECT json_agg(json_build_object('name', a.attname, 'equals', ${EQUALS}) ORDER BY place) AS columns,
            count(*) FILTER (WHERE a.attnotnull) AS not_null_count
     FROM generate_series(0, i.indnkeyatts - 1) place,
          LATERAL (SELECT * FROM pg_attribute WHERE attrelid = i.indrelid AND attnum = i.indkey[place] LIMIT 1) a) key
   WHERE i.indrelid = c.oid AND i.indisvalid AND i.indpred IS NULL
     AND (SELECT amname FROM pg_class x JOIN pg_am am ON am.oid = x.relam WHERE x.oid = i.indexrelid) = 'btree'`,
);

// Rows written to a partitioned table meet the indexes and triggers of its partitions too.
const FAMILY = `
  WITH RECURSIVE family (oid) AS (
    SELECT c.oid UNION ALL SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = family.oid))
    FROM family WHERE c.relkind = 'p')
  SELECT array_agg(oid) AS oids FROM family`;

const TARGETS_SQL = `
  SELECT wanted.place::int, c.oid, n.nspname AS schema, c.relname AS name, c.relkind = 'p' AS partitioned,
    ${COLUMNS} AS columns, ${INDEXES} AS indexes,
    (SELECT count(*)::int FROM pg_index WHERE indrelid = ANY (family.oids) AND (indisunique OR indisexclusion)
       AND (indrelid = c.oid OR NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = indexrelid))) AS "uniquenessRuleCount",
    family.oids && ARRAY(SELECT DISTINCT confrelid FROM pg_constraint WHERE contype = 'f') AS "referencedByForeignKey",
    ARRAY(
      SELECT CASE WHEN t.tgisinternal AND k.contype = 'f' THEN format('foreign key %I', k.conname) ELSE format('trigger %I', t.tgname) END
      FROM pg_trigger t LEFT JOIN pg_constraint k ON k.oid = t.tgconstraint
      WHERE t.tgrelid = ANY (family.oids) AND t.tgenabled = 'O' AND (NOT t.tgisinternal OR k.contype = 'f' OR k.oid IS NULL)
      UNION SELECT format('rule %I', rulename) FROM pg_rewrite WHERE ev_class = c.oid AND ev_enabled = 'O'
      ORDER BY 1) AS "activeTriggers"
  FROM unnest($1::name[], $2::name[]) WITH ORDINALITY wanted (schema, name, place)
  JOIN pg_namespace n ON n.nspname = wanted.schema
  JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = wanted.name AND c.relkind IN ('r', 'p'), LATERAL (${FAMILY}) family`;

/** Describes destination tables, in the order of `names`, with null for a name that is no table. */
export async function readTargets(
  connection: Connection,
  names: readonly QualifiedName[],
): Promise<(TargetTable | null)[]> {
  const rows = await connection.rows<TargetRow>(TARGETS_SQL, [
    names.map(({ schema }) => schema),
    names.map(({ name }) => name),
  ]);
  const targets: (TargetTable | null)[] = names.map(() => null);
  for (const { place, indexes, ...table } of rows) {
    const indexed = indexes.flatMap((index) => index.columns);
    targets[place - 1] = {
      ...table,
      uniqueKeys: indexes.filter((index) => index.isUniqueKey).map((index) => index.columns),
      indexedColumns: indexed.filter((column, at) => indexed.findIndex(({ name }) => name === column.name) === at),
    };
  }
  return targets;
}
