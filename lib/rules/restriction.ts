/** What a source's rules keep out of one table. It is plain JSON, kept in the destination, so it holds no text of a filter. */
import type { Problem } from "../domain/problem";

/** How a value is read for its hash, and how the hash is written. */
export type HashForm = "text" | "padded" | "uuid" | "bytea";

/** `type` is the column's in the destination. A domain gives way to its base type, since a mask need not pass its checks. */
export type Mask =
  | { kind: "null"; type: string }
  | { kind: "value"; type: string; text: string }
  | { kind: "hash" | "email"; type: string; form: HashForm; keyId: string };

export type Treatment = Mask | { kind: "copy" } | { kind: "omit"; cause: "rule" | "new" | "derived" };

export interface TreatedColumn {
  attnum: number;
  name: string;
  typeOid: number;
  /** Every change must carry it. A generated column need not, nor one that the user's publication leaves out. */
  isStreamed: boolean;
  /** The name by which a rule knows it. Null for a new column. */
  origin: string | null;
  treatment: Treatment;
}

export interface Restriction {
  /** The tables that its rules name, so that it keeps them under a later name. */
  ruleNames: string[];
  /** The table and those above it that get the same shape, nearest first. The last one loses its parents. */
  family: number[];
  /** All of the table's. Null where no rule names a column. */
  columns: TreatedColumn[] | null;
  /** How many columns the table had ever had. */
  columnSlots: number;
  /** A digest of its row filter. */
  filterId: string | null;
  keepsDeleted: boolean;
}

export const COPY: Treatment = { kind: "copy" };
const UNKNOWN: Treatment = { kind: "omit", cause: "new" };

export function treatmentAt(restriction: Restriction | undefined, attnum: number): Treatment {
  if (!restriction?.columns) return COPY;
  return restriction.columns.find((column) => column.attnum === attnum)?.treatment ?? UNKNOWN;
}

export function treatmentOf(restriction: Restriction | undefined, name: string): Treatment {
  if (!restriction?.columns) return COPY;
  return restriction.columns.find((column) => column.name === name)?.treatment ?? UNKNOWN;
}

export function isMask(treatment: Treatment): treatment is Mask {
  return treatment.kind !== "copy" && treatment.kind !== "omit";
}

export function isHash(treatment: Treatment): treatment is Extract<Mask, { form: HashForm }> {
  return treatment.kind === "hash" || treatment.kind === "email";
}

export function givesSameValues(a: Treatment, b: Treatment): boolean {
  if (isHash(a) && isHash(b)) return a.kind === b.kind && a.form === b.form && a.keyId === b.keyId;
  return a.kind === "value" && b.kind === "value" ? a.text === b.text : a.kind === b.kind;
}

/** Whether rows that arrived under `earlier` are right under `later`. Columns may have been added, dropped and renamed. */
export function keepsOutTheSame(earlier: Restriction | undefined, later: Restriction | undefined): boolean {
  return (
    (earlier?.filterId ?? null) === (later?.filterId ?? null) &&
    (earlier?.keepsDeleted ?? false) === (later?.keepsDeleted ?? false) &&
    Boolean(earlier?.columns) === Boolean(later?.columns) &&
    (later?.columns ?? []).every(({ attnum, treatment }) => givesSameValues(treatmentAt(earlier, attnum), treatment))
  );
}

export function hidesData(restriction: Restriction | undefined): boolean {
  return restriction !== undefined && (restriction.columns !== null || restriction.filterId !== null);
}

export const RULE_CHANGED: Problem = {
  code: "rule_changed",
  message:
    "The table's rule has changed, or its columns have changed in a way that the rule could not follow in the stream.",
  hint: "Tidemark refreshes it by itself.",
};
