/**
 * The stream says little about DDL and nothing about the rows that DDL rewrites. This names each difference between two
 * shapes after which the copied rows, or the stream, may be wrong. A needless alarm costs a refresh and a missed one
 * costs data, so a difference passes only where it is provably harmless.
 */
import { isDeepStrictEqual } from "node:util";
import { quoteIdentifier, quoteIdentifiers } from "../../postgres/quote";
import type { ColumnShape, LeafShape, TableShape, TypeShape } from "../read/types";

type Identified = Pick<TableShape, "identity" | "keyColumns">;

export function rowAffectingChanges(baseline: TableShape, current: TableShape): string[] {
  if (baseline.oid !== current.oid) return ["The table was dropped and created again."];
  return [
    ...tableChanges(baseline, current),
    ...columnChanges(baseline, current),
    ...identityChanges(baseline, current),
    ...baseline.types.flatMap((type) => typeChanges(type, current.types)),
    ...leafChanges(baseline, current),
  ];
}

function tableChanges(baseline: TableShape, current: TableShape): string[] {
  const changes = [];
  if (baseline.schema !== current.schema) changes.push(`The table was moved to ${current.sqlName}.`);
  else if (baseline.name !== current.name) changes.push(`The table was renamed to ${current.sqlName}.`);
  if (baseline.unlogged !== current.unlogged)
    changes.push(`The table was made ${current.unlogged ? "unlogged" : "logged"}.`);
  if (baseline.attachment !== current.attachment) {
    if (!baseline.attachment) changes.push("The table was attached as a partition.");
    else if (!current.attachment) changes.push("The table was detached from its parent.");
    else changes.push("The table, or a partitioned table above it, was attached or detached.");
  }
  return changes;
}

function columnChanges(baseline: TableShape, current: TableShape): string[] {
  const before = new Set(baseline.columns.map((column) => column.attnum));
  const now = new Map(current.columns.map((column) => [column.attnum, column]));
  const added = new Set(current.columns.filter(({ attnum }) => !before.has(attnum)).map(({ name }) => name));
  const changes = baseline.columns.flatMap((old) => {
    const column = now.get(old.attnum);
    if (column) return keptColumnChanges(old, column, baseline.relfilenode !== current.relfilenode);
    return `Column ${quoteIdentifier(old.name)} was dropped${added.delete(old.name) ? " and added again" : ""}.`;
  });
  return [...changes, ...[...added].map((name) => `Column ${quoteIdentifier(name)} was added.`)];
}

function keptColumnChanges(old: ColumnShape, column: ColumnShape, hasNewFile: boolean): string[] {
  const name = quoteIdentifier(column.name);
  const changes = [];
  if (old.name !== column.name) changes.push(`Column ${quoteIdentifier(old.name)} was renamed to ${name}.`);
  if (old.typeOid !== column.typeOid || old.typeModifier !== column.typeModifier)
    changes.push(`Column ${name} changed its type.`);
  else if (old.generated !== column.generated || old.generationDigest !== column.generationDigest)
    changes.push(`Column ${name} changed how it is generated.`);
  else if (hasNewFile && mayHaveBeenRetyped(old, column)) changes.push(`Column ${name} may have been rewritten.`);
  return changes;
}

/**
 * ALTER COLUMN TYPE ... USING writes the column's catalog row, which TRUNCATE, VACUUM FULL and CLUSTER do only to clear a
 * default that was added without a rewrite. It also stores the default anew, so the same default proves that it did not run.
 */
function mayHaveBeenRetyped(old: ColumnShape, column: ColumnShape): boolean {
  const keptItsDefault = old.expressionOid !== null && old.expressionOid === column.expressionOid;
  return old.catalogXmin !== column.catalogXmin && !keptItsDefault;
}

function sameIdentity(a: Identified, b: Identified): boolean {
  return a.identity === b.identity && isDeepStrictEqual(a.keyColumns, b.keyColumns);
}

function describeIdentity({ identity, keyColumns }: Identified): string {
  const key = `the key (${quoteIdentifiers(keyColumns)})`;
  if (identity === "key") return key;
  return `${identity === "full" ? "the whole row" : "nothing"}${keyColumns.length > 0 ? ` beside ${key}` : ""}`;
}

function identityChanges(baseline: TableShape, current: TableShape): string[] {
  // A key whose column was only renamed is the same key.
  const keyOf = ({ keyColumns, columns }: TableShape): unknown[] =>
    keyColumns.map((name) => columns.find((column) => column.name === name)?.attnum);
  if (baseline.identity === current.identity && isDeepStrictEqual(keyOf(baseline), keyOf(current))) return [];
  return [`The replica identity changed from ${describeIdentity(baseline)} to ${describeIdentity(current)}.`];
}

function typeChanges(old: TypeShape, types: readonly TypeShape[]): string[] {
  const type = types.find(({ oid }) => oid === old.oid);
  // Whatever stopped using it is a change of its own.
  if (!type) return [];
  if (!isDeepStrictEqual(old.attributes, type.attributes)) return [`The attributes of type ${type.name} changed.`];
  const labels = new Map(type.labels.map((label) => [label.oid, label]));
  return old.labels.flatMap(({ oid, label, catalogXmin }) => {
    const [now, subject] = [labels.get(oid), `Label '${label}' of type ${type.name}`];
    if (now?.label !== label) return `${subject} was renamed to '${now?.label ?? ""}'.`;
    return now.catalogXmin === catalogXmin ? [] : `${subject} may have had another name for a while.`;
  });
}

/** Under `publish_via_partition_root`, nothing that is done to a leaf as a whole is in the stream. */
function leafChanges(baseline: TableShape, current: TableShape): string[] {
  const before = new Map(baseline.leaves?.map((leaf) => [leaf.oid, leaf]));
  const now = new Set(current.leaves?.map((leaf) => leaf.oid));
  const changeOf = (leaf: LeafShape): string | undefined => {
    const old = before.get(leaf.oid);
    if (!old && !leaf.createdInPlace) return "was attached, possibly with rows";
    if (!old) return sameIdentity(leaf, current) ? undefined : "was created with another replica identity";
    if (old.attachment !== leaf.attachment) return "was detached and attached again";
    if (old.relfilenode !== leaf.relfilenode) return "was truncated or rewritten";
    return sameIdentity(old, leaf) ? undefined : "changed its replica identity";
  };
  return [
    ...[...before.values()]
      .filter((leaf) => !now.has(leaf.oid))
      .map((leaf) => `Partition ${leaf.sqlName} was detached or dropped.`),
    ...(current.leaves ?? []).flatMap((leaf) => {
      const change = changeOf(leaf);
      return change ? `Partition ${leaf.sqlName} ${change}.` : [];
    }),
  ];
}
