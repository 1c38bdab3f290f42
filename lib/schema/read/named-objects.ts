/** Values of `regclass` and its kin, which name objects, and travel as those names. */
import type { Connection } from "../../postgres/connection";
import { userColumnsSql } from "./sql";

export interface NamingValue {
  column: string;
  /** Gives each such value of the column as a row. */
  expression: string;
  /** The catalog of the objects that it names. */
  catalog: string;
}

const CATALOGS = {
  regclass: "pg_class",
  regtype: "pg_type",
  regproc: "pg_proc",
  regprocedure: "pg_proc",
  regoper: "pg_operator",
  regoperator: "pg_operator",
  regconfig: "pg_ts_config",
  regdictionary: "pg_ts_dict",
  regcollation: "pg_collation",
  regnamespace: "pg_namespace",
};

const NAMING_VALUES_SQL = `
  WITH RECURSIVE part (name, expression, type) AS (
    SELECT a.attname, quote_ident(a.attname), a.atttypid FROM pg_attribute a WHERE ${userColumnsSql("a", "$1")}
    UNION ALL SELECT name, next.* FROM part, LATERAL (SELECT * FROM pg_type WHERE oid = type LIMIT 1) t, LATERAL (
      SELECT expression, t.typbasetype WHERE t.typtype = 'd'
      UNION ALL SELECT format('pg_catalog.unnest(%s)', expression), t.typelem WHERE t.typinput = 'array_in'::regproc
      UNION ALL SELECT format('(%s).%I', expression, a.attname), a.atttypid FROM pg_attribute a
        WHERE ${userColumnsSql("a", "t.typrelid")}) next)
  SELECT name AS column, expression, catalog
  FROM part JOIN unnest($2::text[], $3::text[]) kind (naming, catalog) ON to_regtype('pg_catalog.' || naming) = type`;

/** Also those inside domains, arrays and composites. */
export function findNamingValues(upstream: Connection, oid: number): Promise<NamingValue[]> {
  return upstream.rows(NAMING_VALUES_SQL, [oid, Object.keys(CATALOGS), Object.values(CATALOGS)]);
}
