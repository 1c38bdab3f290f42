import { supports } from "../../postgres/features";
import { jsonListSql, userColumnsSql } from "./sql";
import type { TableSummary } from "./types";

interface UniqueIndex {
  sqlName: string;
  primary: boolean;
  chosen: boolean;
  immediate: boolean;
  columns: string[];
  notNull: boolean;
  generated: boolean;
}

export interface IdentityFacts {
  /** `pg_class.relreplident`: default, nothing, full or index. */
  setting: "d" | "n" | "f" | "i";
  hasVirtualColumn: boolean;
  /** The valid, unconditional ones on plain columns. */
  uniqueIndexes: UniqueIndex[];
}

/** `IdentityFacts` as JSON, for the `pg_class` row named `c`. */
export const IDENTITY_FACTS_SQL = `json_build_object(
  'setting', c.relreplident,
  'hasVirtualColumn', EXISTS (SELECT FROM pg_attribute a WHERE ${userColumnsSql("a", "c.oid")} AND a.attgenerated = 'v'),
  'uniqueIndexes', ${jsonListSql(
    `json_build_object('sqlName', (SELECT quote_ident(relname) FROM pg_class WHERE oid = i.indexrelid),
       'primary', i.indisprimary, 'chosen', i.indisreplident, 'immediate', i.indimmediate,
       'columns', key.columns, 'notNull', key.not_null, 'generated', key.generated)`,
    "NOT i.indisprimary, i.indnkeyatts, i.indexrelid",
    `pg_index i, LATERAL (
       SELECT array_agg(a.attname ORDER BY place) AS columns, bool_and(a.attnotnull) AS not_null,
              bool_or(a.attgenerated <> '') AS generated
       FROM generate_series(0, i.indnkeyatts - 1) place,
            LATERAL (SELECT * FROM pg_attribute WHERE attrelid = i.indrelid AND attnum = i.indkey[place] LIMIT 1) a) key
     WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indislive
       AND i.indpred IS NULL AND i.indexprs IS NULL`,
  )})`;

function possibleKeys(facts: IdentityFacts, major: number): UniqueIndex[] {
  return facts.uniqueIndexes.filter(
    (index) => index.immediate && index.notNull && (!index.generated || supports(major, "publishedGeneratedColumns")),
  );
}

export function decideIdentity(facts: IdentityFacts, major: number): Pick<TableSummary, "identity" | "keyColumns"> {
  const keys = possibleKeys(facts, major);
  const primary = keys.find((index) => index.primary);
  const key = { d: primary, i: keys.find((index) => index.chosen), f: undefined, n: undefined }[facts.setting];
  if (key) return { identity: "key", keyColumns: key.columns };
  // A virtual column cannot be published, and the server refuses updates while the identity holds an unpublished one.
  const full = facts.setting === "f" && !facts.hasVirtualColumn;
  return { identity: full ? "full" : "none", keyColumns: primary?.columns ?? [] };
}

/** The identities that a table could be given, the cheapest first, each with the facts that it would lead to. */
export function identityChoices(facts: IdentityFacts, major: number): { clause: string; facts: IdentityFacts }[] {
  const keys = possibleKeys(facts, major).map((key) => ({
    clause: key.primary ? "DEFAULT" : `USING INDEX ${key.sqlName}`,
    facts: { ...facts, setting: "i" as const, uniqueIndexes: [{ ...key, chosen: true }] },
  }));
  return facts.hasVirtualColumn ? keys : [...keys, { clause: "FULL", facts: { ...facts, setting: "f" } }];
}

/** The SQL that gives an identity to a table that has none. It adds no column: a COPY without a column list would fail. */
export function identityFix(table: { oid: number; sqlName: string }, facts: IdentityFacts, major: number): string {
  const [choice] = identityChoices(facts, major);
  return choice
    ? `ALTER TABLE ${table.sqlName} REPLICA IDENTITY ${choice.clause};`
    : "-- A virtual generated column rules out REPLICA IDENTITY FULL. Give the table a primary key that is not deferrable.";
}
