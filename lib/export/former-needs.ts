/** Remembers what a table has needed and needs no more, so that a cutover knows those copies for Tidemark's. */
import type { Prerequisite } from "../schema/read/definition-types";
import type { ExportRecord } from "./record";

const REMEMBERED_MAX = 200;

export interface RememberingRecord extends ExportRecord {
  /** By `tagOfNeed`, the newest last. */
  formerNeeds?: string[];
}

/** As a schema dump labels it, without its type. */
export function tagOfNeed({ kind, schema, name, signature }: Prerequisite): string {
  if (kind === "schema" || kind === "extension") return name;
  return `${name}${kind === "function" ? `(${signature})` : ""} in schema ${schema}`;
}

export function needsOf({ baseline }: ExportRecord): string[] {
  return baseline?.definition.prerequisites.map(tagOfNeed) ?? [];
}

export function withFormerNeeds(before: RememberingRecord, after: ExportRecord): RememberingRecord {
  if (before.baseline === after.baseline) return after;
  const current = new Set(needsOf(after));
  const former = [...new Set([...(before.formerNeeds ?? []), ...needsOf(before)])].filter((tag) => !current.has(tag));
  return { ...after, formerNeeds: former.slice(-REMEMBERED_MAX) };
}
