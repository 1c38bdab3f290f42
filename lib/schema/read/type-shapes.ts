import type { Connection } from "../../postgres/connection";
import { catalogColumnSql } from "../../postgres/features";
import { FIRST_USER_OID, jsonListSql, userColumnsSql } from "./sql";
import type { TypeShape } from "./types";

export interface UsedType extends Omit<TypeShape, "heldBy"> {
  /** The types that its values are made of. */
  parts: number[];
  /** An enum or a composite. */
  hasMembers: boolean;
  /** Of its checks and default, which matter to the definition and not to stored values. */
  rules: string;
}

const partsSql = (major: number): string => `ARRAY(
  SELECT part FROM (
    SELECT t.typelem UNION SELECT t.typbasetype
    UNION SELECT atttypid FROM pg_attribute a WHERE ${userColumnsSql("a", "t.typrelid")}
    UNION SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, ${catalogColumnSql(major, "rngmultitypid")})
    UNION SELECT rngtypid FROM pg_range WHERE t.oid = ${catalogColumnSql(major, "rngmultitypid")}) parts (part)
  WHERE part >= ${String(FIRST_USER_OID)} ORDER BY 1)`;

// The array type's dependency on the enum is written by CREATE TYPE, and never again.
const LABELS_SQL = jsonListSql(
  `json_build_object('oid', e.oid::int8, 'label', e.enumlabel, 'catalogXmin', e.xmin::text, 'isOriginal', EXISTS (
     SELECT FROM pg_depend d WHERE (d.classid, d.objid, d.deptype) = (t.tableoid, t.typarray, 'i')
       AND d.xmin = e.xmin AND d.cmin = e.cmin))`,
  "e.enumsortorder",
  "pg_enum e WHERE e.enumtypid = t.oid",
);

const typesSql = (major: number): string => `
  WITH RECURSIVE used (oid) AS (
    SELECT unnest($1::oid[])
    UNION SELECT unnest((SELECT ${partsSql(major)} FROM pg_type t WHERE t.oid = used.oid)) FROM used)
  SELECT t.oid, format('%I.%I', n.nspname, t.typname) AS name, ${partsSql(major)} AS parts,
    t.typtype IN ('e', 'c') AS "hasMembers",
    ${LABELS_SQL} AS labels,
    ${jsonListSql(
      "json_build_object('attnum', attnum, 'name', attname, 'typeOid', atttypid::int8, 'typeModifier', atttypmod)",
      "attnum",
      `pg_attribute a WHERE ${userColumnsSql("a", "t.typrelid")}`,
    )} AS attributes,
    hashtextextended(ROW(t.typnotnull, t.typdefaultbin, ARRAY(
      SELECT ROW(conname, convalidated, conbin) FROM pg_constraint WHERE contypid = t.oid ORDER BY conname
    ))::text COLLATE "C", 0)::text AS rules
  FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace WHERE t.oid = ANY (ARRAY(SELECT oid FROM used))`;

/** Reads the given types and all that they are made of. Gives a function that picks those reached from some of them. */
export async function readUsedTypes(
  connection: Connection,
  typeOids: readonly number[],
): Promise<(typeOids: readonly number[]) => UsedType[]> {
  const wanted = [...new Set(typeOids)].filter((oid) => oid >= FIRST_USER_OID);
  const rows = wanted.length > 0 ? await connection.rows<UsedType>(typesSql(connection.major), [wanted]) : [];
  const types = new Map(rows.map((type) => [type.oid, type]));
  return (roots) => {
    const reached = new Set(roots);
    for (const oid of reached) for (const part of types.get(oid)?.parts ?? []) reached.add(part);
    return [...reached].sort((a, b) => a - b).flatMap((oid) => types.get(oid) ?? []);
  };
}
