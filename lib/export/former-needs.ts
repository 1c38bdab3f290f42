/** Remembers what a table has needed and needs no more, so that a cutover knows those copies for Tidemark's. */
import type { Prerequisite } from "../schema/read/definition-types";
import type { Baseline, ExportRecord } from "./record";

const REMEMBERED_MAX = 200;

/** As a schema dump labels it, without its type. */
export function tagOfNeed({ kind, schema, name, signature }: Prerequisite): string {
  if (kind === "schema" || kind === "extension") return name;
  return `${name}${kind === "function" ? `(${signature})` : ""} in schema ${schema}`;
}

export function needsOf(baseline: Baseline | null): string[] {
  return baseline?.destination.prerequisites.map(tagOfNeed) ?? [];
}

export function formerNeedsAfter({ formerNeeds, baseline }: ExportRecord, next: Baseline): string[] {
  const current = new Set(needsOf(next));
  return [...new Set([...formerNeeds, ...needsOf(baseline)])].filter((tag) => !current.has(tag)).slice(-REMEMBERED_MAX);
}
