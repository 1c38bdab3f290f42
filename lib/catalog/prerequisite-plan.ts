import type { Connection } from "../postgres/connection";
import { quoteName } from "../postgres/quote";
import type { Attribute, ObjectKind, Prerequisite, TableDefinition } from "./definition-types";
import { ATTRIBUTES_SQL, LABELS_SQL, OPERATOR_SIGNATURE_SQL } from "./objects";
import { redefineSql } from "./redefinitions";
import { renameSql } from "./renames";
import { arrayParameterSql } from "./sql";
import { sameName } from "./table-ddl";
import { updateCompositeSql, updateEnumSql } from "./type-ddl";

interface Found {
  labels?: { label: string }[];
  attributes?: Attribute[];
  /** Of an extension, which is found by its name alone. */
  schema?: string;
}

export interface Step {
  prerequisite: Prerequisite;
  /** Null where it is missing. */
  update: string[] | null;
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

/** The same upstream object in an earlier definition. OIDs say nothing once the table is another. */
export function earlierOf(
  object: Prerequisite,
  definition: TableDefinition,
  previous: TableDefinition | undefined,
): Prerequisite | undefined {
  if (previous?.oid !== definition.oid) return undefined;
  return previous.prerequisites.find(({ kind, oid }) => kind === object.kind && oid === object.oid);
}

function followRenameSql(earlier: Prerequisite, object: Prerequisite): string[] {
  if (object.kind === "type") return renameSql("TYPE", earlier, object);
  if (object.table?.partitionKey) return renameSql("TABLE", earlier, object);
  if (object.kind !== "sequence") return [];
  // An owned sequence cannot move by itself. The reshape gives it back to its column.
  const release = earlier.schema === object.schema ? [] : [`ALTER SEQUENCE ${quoteName(earlier)} OWNED BY NONE`];
  return [...release, ...renameSql("SEQUENCE", earlier, object)];
}

function updateSql(object: Prerequisite, earlier: Prerequisite | undefined, found: Found): string[] {
  if (object.labels && found.labels) {
    const present = found.labels.map(({ label }) => label);
    return updateEnumSql(object, earlier, present);
  }
  if (object.attributes && found.attributes) return updateCompositeSql(object, earlier, found.attributes);
  if (object.kind === "extension" && found.schema !== object.schema && !object.optional) return object.create;
  return earlier ? redefineSql(earlier, object) : [];
}

/** What must be made or changed, in order, so that the destination has `objects`. */
export async function planPrerequisites(
  destination: Connection,
  objects: readonly Prerequisite[],
  earlierOf: (object: Prerequisite) => Prerequisite | undefined = () => undefined,
): Promise<Step[]> {
  const found = await findObjects(destination, [...objects, ...objects.flatMap((object) => earlierOf(object) ?? [])]);
  const steps: Step[] = [];
  for (const prerequisite of objects) {
    const earlier = earlierOf(prerequisite);
    const rename = earlier && !found.has(prerequisite) ? followRenameSql(earlier, prerequisite) : [];
    const present = found.get(earlier && rename.length > 0 ? earlier : prerequisite);
    const update = present ? [...rename, ...updateSql(prerequisite, earlier, present)] : null;
    // A domain that was there may hold rows that a new check refuses: that waits until they have been merged.
    const waits =
      prerequisite.kind === "domain check" &&
      !steps.some((step) => step.prerequisite.domain && !step.update && sameName(step.prerequisite, prerequisite));
    if (update?.length !== 0 && !waits) steps.push({ prerequisite, update });
  }
  return steps;
}
