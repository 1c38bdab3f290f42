/**
 * Finds a table's rules, and what they mean for its columns as they are now. No I/O.
 *
 * A rule holds for the table that has its name, for the one that had it, and for all below these. So after a swap it holds for
 * both tables. Where several hold, each keeps out what it would by itself.
 */
import { hash } from "node:crypto";
import { TableError } from "../domain/problem";
import type { BoundColumn, BoundRule } from "../domain/source/rules";
import { identifierOf, tokenize } from "../domain/sql-text";
import { quoteIdentifier } from "../postgres/quote";
import type { ColumnFacts, Relative, TableFacts } from "./facts";
import { HASH_CHARS } from "./mask";
import { COPY, isHash, type HashForm, type Restriction, type TreatedColumn, type Treatment } from "./restriction";

type Choice = NonNullable<BoundColumn["rule"]>["choice"];

export interface Match {
  bound: BoundRule;
  /** The table in the lineage that the rule is about. */
  holder: number;
}

export interface Subject {
  lineage: readonly Relative[];
  /** Of the table, and of those above it. */
  facts: ReadonlyMap<number, TableFacts>;
  earlier: Restriction | undefined;
  /** Null unless the user's publication has a column list. */
  published: readonly string[] | null;
}

export interface Resolution {
  restriction: Restriction | undefined;
  /** As the user wrote it, but with its columns' present names. */
  where: string | null;
}

const FORMS: Record<string, HashForm> = {
  text: "text",
  "character varying": "text",
  citext: "text",
  bpchar: "padded",
  uuid: "uuid",
  bytea: "bytea",
};

export function restricts({ rule, columns }: BoundRule): boolean {
  return columns.length > 0 || rule.where !== undefined || rule.deletes === "keep";
}

/** Nearest first. `formerNames` are those of rules that have held for the table, or of names that it has had. */
export function matchRules(
  rules: readonly BoundRule[],
  lineage: readonly Relative[],
  formerNames: readonly string[],
): Match[] {
  const matches = new Map<BoundRule, number>();
  for (const { oid, sqlName } of lineage)
    for (const bound of rules)
      if ((bound.sqlName === sqlName || bound.oid === oid) && !matches.has(bound)) matches.set(bound, oid);
  for (const bound of rules)
    if (formerNames.includes(bound.sqlName) && !matches.has(bound)) matches.set(bound, lineage.at(-1)?.oid ?? 0);
  return [...matches].map(([bound, holder]) => ({ bound, holder }));
}

/** By the names of the table's columns: what the rule knows of each. A column that it lacks is new. */
function recognize(
  { bound, holder }: Match,
  columns: readonly ColumnFacts[],
  subject: Subject,
): Map<string, BoundColumn> {
  const byName = (name: string | null): BoundColumn | undefined => bound.columns.find((one) => one.name === name);
  const followed = new Map(
    columns.flatMap(({ attnum, name }) => {
      const own = holder === bound.oid && subject.facts.get(holder)?.columns.find((column) => column.name === name);
      const earlier = subject.earlier?.columns?.find((column) => column.attnum === attnum);
      const known = own
        ? bound.columns.find((one) => one.attnum === own.attnum)
        : byName(earlier ? earlier.origin : name);
      return known ? [[name, known] as const] : [];
    }),
  );
  // A column that takes the name of one that the rule names is its successor, unless it is known as another beside that one.
  const present = new Set(followed.values());
  for (const { name } of columns) {
    const [namesake, own] = [byName(name), followed.get(name)];
    if (namesake?.rule && (!own || (!own.rule && !present.has(namesake)))) followed.set(name, namesake);
  }
  return followed;
}

/** Completes "Column x cannot be ... since", or is null where the choice suits the column. */
export function obstacleTo(kind: Treatment["kind"], column: ColumnFacts, table: TableFacts): string | null {
  if (kind === "copy") return null;
  if (column.isInPartitionKey) return "its rows are partitioned by it";
  if (column.reads && kind !== "omit") return "it is generated";
  if (kind !== "hash" && kind !== "email")
    return table.keyColumns.includes(column.name) ? "it is a part of the key" : null;
  if (!formOf(column)) return `it is ${column.type}, and not text, uuid or bytea`;
  const chars = HASH_CHARS[kind];
  return (column.charsMax ?? chars) < chars ? `it is ${column.type}, and that takes ${chars} characters` : null;
}

function formOf({ baseType }: ColumnFacts): HashForm | undefined {
  return FORMS[baseType.endsWith(".citext") ? "citext" : baseType];
}

function treatmentFor(choice: Choice, column: ColumnFacts, keyId: string): Treatment {
  const { type } = column;
  if (typeof choice !== "string") return { kind: "value", type, text: choice.text };
  if (choice === "copy") return COPY;
  if (choice === "omit") return { kind: "omit", cause: "rule" };
  return choice === "null" ? { kind: "null", type } : { kind: choice, type, form: formOf(column) ?? "text", keyId };
}

function unfit({ lineage }: Subject, name: string, verdict: string, hint: string): TableError {
  const message = `Column ${quoteIdentifier(name)} of ${lineage[0]?.sqlName ?? ""} ${verdict}.`;
  return new TableError({ code: "invalid_rule", message, hint });
}

function describe(treatment: Treatment): string {
  if (treatment.kind !== "omit") return isHash(treatment) ? `masked with "${treatment.kind}"` : "given a fixed value";
  return { rule: "left out", new: "left out as a new column", derived: "left out with the columns that it reads" }[
    treatment.cause
  ];
}

function treatColumns(
  matches: readonly Match[],
  subject: Subject,
  family: readonly number[],
  keyId: string,
): TreatedColumn[] {
  const table = subject.facts.get(subject.lineage[0]?.oid ?? 0) ?? { columns: [], columnSlots: 0, keyColumns: [] };
  const recognized = matches.map((match) => recognize(match, table.columns, subject));
  const chosen = table.columns.map((column) => {
    const known = recognized.flatMap((columns) => columns.get(column.name) ?? []);
    const entry =
      known.find(({ rule }) => rule && rule.choice !== "copy") ?? known.find(({ rule }) => rule) ?? known[0];
    const treatment: Treatment = entry
      ? treatmentFor(entry.rule?.choice ?? "copy", column, keyId)
      : { kind: "omit", cause: "new" };
    return { column, entry, treatment };
  });
  const hidden = new Set(chosen.flatMap(({ column, treatment }) => (treatment.kind === "copy" ? [] : column.name)));
  const partitioning = family.flatMap(
    (oid) => subject.facts.get(oid)?.columns.filter((one) => one.isInPartitionKey) ?? [],
  );

  return chosen.map(({ column, entry, treatment: own }): TreatedColumn => {
    const { attnum, name, typeOid, reads } = column;
    const isDerived = own.kind === "copy" && reads?.some((source) => hidden.has(source));
    if (isDerived && entry?.rule)
      throw unfit(
        subject,
        name,
        "is generated from a column that the rule keeps out, and would give it away",
        'Set it to "omit".',
      );
    const treatment: Treatment = isDerived ? { kind: "omit", cause: "derived" } : own;
    const isInPartitionKey = partitioning.some((one) => one.name === name);
    const obstacle = obstacleTo(treatment.kind, { ...column, isInPartitionKey }, table);
    if (obstacle)
      throw unfit(
        subject,
        name,
        `cannot be ${describe(treatment)}, since ${obstacle}`,
        "Change what the table's rule says of it.",
      );
    const isStreamed = reads === null && (subject.published?.includes(name) ?? true);
    return { attnum, name, typeOid, isStreamed, origin: entry?.name ?? null, treatment };
  });
}

/** A partition that is made after a column was renamed must get the filter that its siblings have. */
function filterOf({ bound, holder }: Match, { facts }: Subject): string {
  const columns = holder === bound.oid ? facts.get(holder)?.columns : undefined;
  const tokens = tokenize(bound.rule.where ?? "");
  const words = tokens.filter(({ kind }) => kind !== "space");
  for (const [at, word] of words.entries()) {
    const known = bound.filterColumns.find(({ name }) => name === identifierOf(word));
    const name = columns?.find(({ attnum }) => attnum === known?.attnum)?.name;
    const isFunctionOrType =
      words[at + 1]?.text === "(" || words[at + 1]?.kind === "string" || words[at - 1]?.text === "::";
    if (name !== undefined && name !== known?.name && !isFunctionOrType) word.text = quoteIdentifier(name);
  }
  return tokens.map(({ text }) => text).join("");
}

/** Throws where the rules cannot work for the table. */
export function resolveRules(matches: readonly Match[], subject: Subject, keyId: string): Resolution {
  if (matches.length === 0) return { restriction: undefined, where: null };
  const filtering = matches.filter(({ bound }) => bound.rule.where !== undefined);
  const allOf = (textOf: (match: Match) => string | undefined): string | null =>
    [...new Set(filtering.map((match) => `(${String(textOf(match))}\n)`))].sort().join(" AND ") || null;
  const [written, where] = [allOf(({ bound }) => bound.rule.where), allOf((match) => filterOf(match, subject))];
  const naming = matches.filter(({ bound }) => bound.columns.length > 0);
  const keeping = matches.filter(({ bound }) => bound.rule.deletes === "keep");
  const oids = subject.lineage.map(({ oid }) => oid);
  const top = oids.findIndex((oid) => [...naming, ...keeping].some(({ holder }) => holder === oid));
  const family = oids.slice(0, top + 1);
  const restriction = {
    ruleNames: matches.map(({ bound }) => bound.sqlName),
    family,
    columns: naming.length > 0 ? treatColumns(naming, subject, family, keyId) : null,
    columnSlots: subject.facts.get(oids[0] ?? 0)?.columnSlots ?? 0,
    filterId: written && hash("sha256", written).slice(0, 16),
    keepsDeleted: keeping.length > 0,
  };
  return { restriction, where };
}
