/** Takes from a table what its restriction keeps out, and the constraints and indexes that would no longer hold. No I/O. */
import { identifierOf, tokensOf } from "../domain/sql-text";
import { quoteIdentifier } from "../postgres/quote";
import type { IndexDefinition } from "../schema/read/definition-types";
import type { ReadColumn, ReadTable } from "../schema/read/table-body";
import { isHash, isMask, treatmentOf, type Restriction } from "./restriction";

export interface Narrowed {
  table: ReadTable;
  /** For people: `check "positive"`. */
  leftOut: string[];
}

/** Equal values have equal hashes, in lower case, and NULL stays NULL. An index that asks anything else of them is of no use. */
function asksOnlyEquality({ clause }: IndexDefinition, column: string): boolean {
  // The column becomes a zero byte, which no SQL has. Literals and quoted names are emptied, so that none passes for syntax.
  const outline = tokensOf(clause)
    .map((token) => (identifierOf(token) === column ? "\0" : /^(word|symbol)$/.test(token.kind) ? token.text : "'"))
    .join(" ")
    .replaceAll("( \0 ) :: text", "\0")
    .replace(/(lower|upper) \( \0 \)/g, "\0")
    .replace(/\0 IS (NOT )?NULL/g, "");
  const [keys = "", predicate = ""] = outline.split(" WHERE ");
  let depth = 0;
  for (const word of keys.split(" ")) {
    depth += Number(word === "(") - Number(word === ")");
    if (word === "\0" && depth > 1) return false;
  }
  return !predicate.includes("\0");
}

function isIdentity({ part }: ReadTable, { name }: IndexDefinition): boolean {
  return identifierOf(tokensOf(part.replicaIdentity)[2]) === name;
}

function indexFits(table: ReadTable, index: IndexDefinition, restriction: Restriction): boolean {
  // An archive may hold a deleted row beside a later one with its values.
  const isKey = index.kind === "primary key" || isIdentity(table, index);
  if (restriction.keepsDeleted && index.kind !== "index" && !isKey) return false;
  return index.columns.every((name) => {
    const treatment = treatmentOf(restriction, name);
    if (!isHash(treatment)) return treatment.kind === "copy";
    return index.kind !== "exclusion constraint" && asksOnlyEquality(index, name);
  });
}

function narrowColumn(column: ReadColumn, restriction: Restriction, isInKey: boolean): ReadColumn {
  const treatment = treatmentOf(restriction, column.part.name);
  // Rows that an archive keeps miss the update that fills a column before it is made NOT NULL.
  const mayBeNull = treatment.kind === "null" || (restriction.keepsDeleted && !isInKey && !column.part.identity);
  const part = {
    ...column.part,
    ...(mayBeNull && { notNull: false, inheritedNotNull: false, notNullConstraint: null }),
  };
  if (!isMask(treatment)) return { ...column, part };
  return {
    part: { ...part, type: treatment.type, expression: null, expressionOid: null, identity: null, ownedSequences: [] },
    // Among the relations that a column needs are its sequences.
    needs: column.needs.filter((address) => !address.startsWith("pg_class ")),
    expressionNeeds: [],
    expressionColumns: [],
  };
}

/** A table whose shape differs from its parent's cannot be attached to it. */
function withoutParents(table: ReadTable): ReadTable {
  return {
    ...table,
    part: { ...table.part, partitionOf: null, inheritanceParents: [] },
    columns: table.columns.map((one) => ({ ...one, part: { ...one.part, inherited: false, inheritedNotNull: false } })),
    checks: table.checks.map((one) => ({ ...one, part: { ...one.part, inherited: false } })),
    indexes: table.indexes.map((one) => ({ ...one, part: { ...one.part, parentIndex: null } })),
  };
}

export function narrowTable(whole: ReadTable, restriction: Restriction): Narrowed {
  const { family, keepsDeleted } = restriction;
  if (!family.includes(whole.part.oid)) return { table: whole, leftOut: [] };
  const indexes = whole.indexes.filter(({ part }) => indexFits(whole, part, restriction));
  const checks = whole.checks.filter(
    ({ part }) => !keepsDeleted && part.columns.every((name) => treatmentOf(restriction, name).kind === "copy"),
  );
  const key = indexes.flatMap(({ part }) => (part.kind === "index" ? [] : part.columns));
  const arriving = whole.columns.filter(({ part }) => treatmentOf(restriction, part.name).kind !== "omit");
  const columns = arriving.map((column) => narrowColumn(column, restriction, key.includes(column.part.name)));
  const losesIdentity = whole.indexes.some((index) => isIdentity(whole, index.part) && !indexes.includes(index));
  const part = { ...whole.part, ...(losesIdentity && { replicaIdentity: "DEFAULT" }) };
  const table = { needs: whole.needs, part, columns, checks, indexes };

  const isTop = family.at(-1) === part.oid;
  const parents = isTop ? [...(part.partitionOf ? [part.partitionOf] : []), ...part.inheritanceParents] : [];
  const leftOut = [
    ...whole.indexes.flatMap((one) =>
      indexes.includes(one) ? [] : `${one.part.kind} ${quoteIdentifier(one.part.name)}`,
    ),
    ...whole.checks.flatMap((one) => (checks.includes(one) ? [] : `check ${quoteIdentifier(one.part.name)}`)),
    ...arriving.flatMap((one, at) =>
      one.part.notNull && !columns[at]?.part.notNull ? `NOT NULL of ${quoteIdentifier(one.part.name)}` : [],
    ),
    ...parents.map(({ name }) => `its place under ${quoteIdentifier(name)}`),
  ];
  return { table: isTop ? withoutParents(table) : table, leftOut };
}
