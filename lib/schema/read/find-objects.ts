import type { Connection } from "../../postgres/connection";
import type { Attribute, ObjectKind, Prerequisite } from "./definition-types";
import { ATTRIBUTES_SQL, LABELS_SQL, OPERATOR_SIGNATURE_SQL } from "./objects";
import { arrayParameterSql } from "./sql";

export interface Found {
  labels?: { label: string }[];
  attributes?: Attribute[];
  /** Of an extension, which is found by its name alone. */
  schema?: string;
}

function lookUp(catalog: string, prefix: string, condition = "true", details = ""): string {
  return `SELECT json_build_object(${details}) FROM ${catalog} t
    WHERE ${prefix}name = wanted.name AND ${prefix}namespace = n.oid AND ${condition} LIMIT 1`;
}

/** A stored definition may not say which. */
function isOfMethod(column: string): string {
  return `wanted.signature IN ('', (SELECT amname::text FROM pg_am WHERE oid = ${column}))`;
}

const LOOK_UPS: Record<ObjectKind, string> = {
  schema: "SELECT json_build_object() WHERE n.oid IS NOT NULL",
  extension: `SELECT json_build_object('schema', nspname) FROM pg_extension JOIN pg_namespace s ON s.oid = extnamespace
    WHERE extname = wanted.name`,
  collation: lookUp("pg_collation", "coll"),
  type: lookUp(
    "pg_type",
    "typ",
    "true",
    `'labels', CASE typtype WHEN 'e' THEN ${LABELS_SQL} END, 'attributes', CASE typtype WHEN 'c' THEN ${ATTRIBUTES_SQL} END`,
  ),
  "domain check": lookUp(
    "pg_type",
    "typ",
    "EXISTS (SELECT FROM pg_constraint WHERE contypid = t.oid AND conname = wanted.signature)",
  ),
  sequence: lookUp("pg_class", "rel"),
  table: lookUp("pg_class", "rel"),
  view: lookUp("pg_class", "rel"),
  function: lookUp("pg_proc", "pro", "oidvectortypes(proargtypes) = wanted.signature"),
  operator: lookUp("pg_operator", "opr", `oprcode <> 0 AND ${OPERATOR_SIGNATURE_SQL} = wanted.signature`),
  "operator class": lookUp("pg_opclass", "opc", isOfMethod("opcmethod")),
  "operator family": lookUp("pg_opfamily", "opf", isOfMethod("opfmethod")),
  "text search configuration": lookUp("pg_ts_config", "cfg"),
  "text search dictionary": lookUp("pg_ts_dict", "dict"),
  // Taken to exist. If it does not, the server names it when it is used.
  other: "SELECT json_build_object()",
};

const FIND_SQL = `
  SELECT CASE wanted.kind ${Object.entries(LOOK_UPS)
    .map(([kind, sql]) => `WHEN '${kind}' THEN (${sql})`)
    .join("\n")} END AS found
  FROM unnest(${["text", "name", "name", "text"].map((type, index) => arrayParameterSql(index + 1, type)).join(", ")})
    WITH ORDINALITY wanted (kind, schema, name, signature, place)
  LEFT JOIN LATERAL (SELECT oid FROM pg_namespace WHERE nspname = wanted.schema LIMIT 1) n ON true ORDER BY place`;

/** Those of the objects that the destination has. */
export async function findObjects(
  destination: Connection,
  objects: readonly Prerequisite[],
): Promise<Map<Prerequisite, Found>> {
  const fields = (["kind", "schema", "name", "signature"] as const).map((field) => objects.map((o) => o[field]));
  const rows = objects.length > 0 ? await destination.rows<{ found: Found | null }>(FIND_SQL, fields) : [];
  return new Map(
    objects.flatMap((object, index) => {
      const found = rows[index]?.found;
      return found ? [[object, found]] : [];
    }),
  );
}
