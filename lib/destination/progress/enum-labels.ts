/**
 * Every name under which the upstream's enum labels have been seen. A table that is new to an enum has no earlier
 * definition to tell it of a rename, and a label that it added beside the former name could never be dropped.
 */
import type { Connection } from "../../postgres/connection";
import type { DestinationDefinition, Prerequisite } from "../../schema/read/definition-types";
import { fromAscii, toAscii } from "./ascii";

export const ENUM_LABELS_SCHEMA_SQL = `CREATE TABLE tidemark.enum_labels (
  source_id uuid REFERENCES tidemark.sources ON DELETE CASCADE,
  upstream_oid oid,
  label text,
  PRIMARY KEY (source_id, upstream_oid, label)
)`;

// In one order, so that two tables' copies cannot deadlock.
const REMEMBER_SQL = `
  WITH seen (upstream_oid, label) AS (SELECT * FROM unnest($2::oid[], $3::text[])),
    stored AS (INSERT INTO tidemark.enum_labels SELECT $1, * FROM seen ORDER BY 2 ON CONFLICT DO NOTHING)
  SELECT upstream_oid AS oid, array_agg(former.label) AS names FROM tidemark.enum_labels former JOIN seen USING (upstream_oid)
  WHERE source_id = $1 AND former.label <> seen.label GROUP BY 1`;

/** Stores the labels' present names, and adds their former ones to the definition. To be called before their DDL runs. */
export async function withFormerLabels(
  destination: Connection,
  sourceId: string,
  definition: DestinationDefinition,
): Promise<DestinationDefinition> {
  const seen = definition.prerequisites.flatMap(({ labels }) => labels ?? []);
  if (seen.length === 0) return definition;
  const rows = await destination.rows<{ oid: number; names: string[] }>(REMEMBER_SQL, [
    sourceId,
    seen.map(({ oid }) => oid),
    seen.map(({ label }) => toAscii(label)),
  ]);
  const former = new Map(rows.map(({ oid, names }) => [oid, names.map(fromAscii)]));
  const complete = (type: Prerequisite): Prerequisite => ({
    ...type,
    labels: type.labels?.map((label) => ({ ...label, formerNames: former.get(label.oid) })),
  });
  return { ...definition, prerequisites: definition.prerequisites.map(complete) };
}
