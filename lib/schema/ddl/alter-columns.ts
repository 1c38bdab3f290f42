/** The column steps before a merge. `real` is the destination's table as it is when the step runs. */
import { isDeepStrictEqual } from "node:util";
import { supports } from "../../postgres/features";
import { quoteIdentifier, quoteLiteral, quoteName, sameName } from "../../postgres/quote";
import type { Fills } from "../diff/in-place";
import { named, type TableChange } from "../diff/table-change";
import type { ColumnDefinition, TableBody } from "../read/definition-types";
import { dropRulesOnSql } from "./alter-rules";
import { holderOf, placeholderOf } from "./placeholder-parent";
import { possibleRenames, renameAllSql, renameSql, type Rename } from "./renames";
import { alterColumnSql, bareColumnSql, defaultOf, typeSql } from "./table-ddl";

/** Lists of statements, of which the first that the server accepts is used. */
export type Alternatives = string[][];

/**
 * Where the values of a changed column come from. `merge`: a merge overwrites them all. `partial_merge`: it passes over
 * some rows, whose values must survive. With fills no merge is to come, and all rows get those in their new columns.
 */
export type ValueOrigin = "merge" | "partial_merge" | Fills;

export function mergeOrigin(keepsRows: boolean): ValueOrigin {
  return keepsRows ? "partial_merge" : "merge";
}

function namesOf(columns: readonly ColumnDefinition[]): string[] {
  return columns.map(({ name }) => name);
}

/**
 * Columns that partitions share are changed through their parent by whichever partition comes first. Doing so again could
 * drop a column whose values have been merged, or swap two names back.
 */
function isArrangedAlready({ from, to }: TableChange, real: TableBody): boolean {
  if (real.partitionOf) return true;
  if (!real.partitionKey) return false;
  const [before, after] = [namesOf(from.columns), namesOf(to.columns)];
  const present = namesOf(real.columns).filter((name) => before.includes(name) || after.includes(name));
  if (isDeepStrictEqual(present, after)) return true;
  return isDeepStrictEqual(present.toSorted(), after.toSorted()) && !isDeepStrictEqual(present, before);
}

/** A column that is the child's own outlives the placeholder's. */
function dropColumnSql(real: TableBody, { name, inherited }: ColumnDefinition): string[] {
  const placeholder = placeholderOf(real);
  const tables = placeholder ? [placeholder, ...(inherited ? [] : [real])] : [real];
  return tables.map((table) => `ALTER TABLE ${quoteName(table)} DROP COLUMN ${quoteIdentifier(name)}`);
}

function movesOf(change: TableChange): Rename[] {
  return change.to.columns.flatMap((column) => {
    const earlier = change.earlierColumn(column);
    return earlier ? { from: earlier.name, to: column.name } : [];
  });
}

/** Those that are possible once the `dropped` columns have gone. */
export function renameColumnsSql(change: TableChange, real: TableBody, dropped: ColumnDefinition[] = []): string[] {
  if (isArrangedAlready(change, real)) return [];
  const alter = `ALTER TABLE ${quoteName(holderOf(real))}`;
  const renames = possibleRenames(movesOf(change), namesOf(real.columns.filter((column) => !dropped.includes(column))));
  return renameAllSql(renames, (old, name) => `${alter} RENAME ${quoteIdentifier(old)} TO ${quoteIdentifier(name)}`);
}

export function dropAndRenameColumnsSql(change: TableChange, real: TableBody): string[] {
  if (isArrangedAlready(change, real)) return [];
  const { from, to } = change;
  const moves = movesOf(change);
  const isGone = ({ name }: ColumnDefinition): boolean => {
    if (!named(from.columns, name) || moves.some((move) => move.from === name)) return false;
    const successor = moves.find((move) => move.to === name);
    if (successor) return named(real.columns, successor.from) !== undefined;
    // A column of the same name serves again where that keeps the order, and what the user built on it survives.
    const place = to.columns.findIndex((column) => column.name === name);
    const followers = namesOf(real.columns.slice(real.columns.findIndex((column) => column.name === name) + 1));
    return (
      place < 0 || moves.some((move) => followers.includes(move.from) && named(to.columns.slice(0, place), move.to))
    );
  };
  const dropped = real.columns.filter(isGone);
  // Generated columns go first, since they hold on to the columns that they read.
  const inOrder = dropped.toSorted((a, b) => Number(a.generated === "no") - Number(b.generated === "no"));
  return [...inOrder.flatMap((column) => dropColumnSql(real, column)), ...renameColumnsSql(change, real, dropped)];
}

/** Takes from each column what it no longer has upstream, or has in another form. */
export function loosenColumnsSql(change: TableChange, real: TableBody, major: number): string[] {
  return change.to.columns.flatMap((column) => {
    const present = named(real.columns, column.name);
    if (!present) return [];
    const statements = [];
    if (defaultOf(present) !== null && change.hasNewExpression(column) && present.expression !== defaultOf(column))
      statements.push(alterColumnSql(real, column, "DROP DEFAULT", "ONLY"));
    if (change.differs(column, "identity")) statements.push(...loosenIdentitySql(real, column, present));
    if (present.notNull && !column.notNull && change.differs(column, "notNull"))
      statements.push(...dropNotNullSql(real, column));
    if (!real.partitionOf && change.hasNewExpression(column))
      statements.push(...regenerateSql(change, real, column, major));
    return statements;
  });
}

function dropNotNullSql(real: TableBody, column: ColumnDefinition): string[] {
  return [...new Set([holderOf(real), real])].map((table) => alterColumnSql(table, column, "DROP NOT NULL"));
}

function loosenIdentitySql(table: TableBody, column: ColumnDefinition, present: ColumnDefinition): string[] {
  const { identity } = column;
  if (!identity) return present.identity ? [alterColumnSql(table, column, "DROP IDENTITY")] : [];
  if (present.identity) return renameSql("SEQUENCE", present.identity.sequence, identity.sequence);
  // A serial column that becomes an identity often passes on its sequence's name.
  return present.ownedSequences
    .filter((sequence) => sameName(sequence, identity.sequence))
    .map((sequence) => `DROP SEQUENCE ${quoteName(sequence)}`);
}

/** A column that cannot be changed into what it should be is dropped here and added again later. */
function regenerateSql(change: TableChange, real: TableBody, column: ColumnDefinition, major: number): string[] {
  const present = named(real.columns, column.name);
  if (!present || (present.generated === "no" && column.generated === "no")) return [];
  if (present.generated === "stored" && column.generated === "no" && supports(major, "dropExpression"))
    return [alterColumnSql(holderOf(real), column, "DROP EXPRESSION")];
  // Its sources can only be retyped while it is away.
  const anyColumnRemade = change.to.columns.some((other) => other !== column && change.differs(other, "type"));
  if (present.generated === column.generated && !anyColumnRemade) {
    if (present.expression === column.expression) return [];
    if (supports(major, "setExpression"))
      return [alterColumnSql(holderOf(real), column, `SET EXPRESSION AS (${String(column.expression)})`)];
  }
  return dropColumnSql(real, present);
}

/** Before a whole merge, a cast serves only to keep its work and its report small. */
function retypeSql(change: TableChange, real: TableBody, column: ColumnDefinition, origin: ValueOrigin): Alternatives {
  const name = quoteIdentifier(column.name);
  const alter = (clause: string): string => alterColumnSql(holderOf(real), column, clause);
  const retype = alter(`TYPE ${typeSql(column)}`);
  if (column.generated !== "no") return [[retype]];
  // The default would have to be cast too, and so would each partition's or child's.
  const present = named(real.columns, column.name);
  const mayHaveDefault =
    present?.expression !== null || real.partitionKey !== null || real.inheritanceChildren.length > 0;
  const dropDefault = mayHaveDefault && !present?.identity ? [alter("DROP DEFAULT")] : [];
  // Without USING, a change such as a longer varchar rewrites nothing.
  const plain = [...dropDefault, retype];
  const casts = [`${name}::${column.type}`, `${name}::text::${column.type}`].map((cast) => [
    ...dropDefault,
    `${retype} USING ${cast}`,
  ]);
  if (origin === "merge")
    return [
      plain,
      ...casts,
      [
        ...dropDefault,
        ...dropRulesOnSql(change, real, column),
        ...dropNotNullSql(real, column),
        `${retype} USING NULL`,
      ],
    ];
  // A cast cuts a value that is too long for its type's modifier, where the plain form fails.
  return origin === "partial_merge" && !column.type.includes("(") ? [plain, ...casts] : [plain];
}

function addColumnSql(real: TableBody, column: ColumnDefinition, origin: ValueOrigin): Alternatives {
  const add = `ALTER TABLE ${quoteName(holderOf(real))} ADD COLUMN ${bareColumnSql(column)}`;
  if (typeof origin !== "string") {
    const value = origin.get(column.name);
    // A constant default rewrites nothing. NULL is spelled out for a type of the user's, which may have a default of its own.
    if (value === undefined && !column.type.includes(".")) return [[add]];
    return [
      [
        `${add} DEFAULT ${value === undefined ? "NULL" : quoteLiteral(value)}`,
        alterColumnSql(holderOf(real), column, "DROP DEFAULT"),
      ],
    ];
  }
  const expression = defaultOf(column);
  if (!expression) return [[add]];
  const withDefault = [`${add} DEFAULT (${expression})`];
  // Rows that the merge passes over get the default, as they would have upstream. Otherwise it serves a domain that refuses NULL.
  return origin === "partial_merge" ? [withDefault, [add]] : [[add], withDefault];
}

export function retypeAndAddColumnsSql(change: TableChange, real: TableBody, origin: ValueOrigin): Alternatives[] {
  if (real.partitionOf) return [];
  const isDue = (column: ColumnDefinition): boolean => change.isRemade(column) || change.differs(column, "name");
  const columns = change.to.columns.filter((column) => isDue(column) || change.hasNewExpression(column));
  const retyped = columns.filter((column) => {
    const present = named(real.columns, column.name);
    return present && change.differs(column, "type", "collation") && typeSql(present) !== typeSql(column);
  });
  const added = columns.filter((column) => !named(real.columns, column.name));
  // A generation expression may read a column that comes after it.
  const inOrder = added.toSorted((a, b) => Number(readsLater(a, added)) - Number(readsLater(b, added)));
  return [
    ...retyped.map((column) => retypeSql(change, real, column, origin)),
    ...inOrder.map((column) => addColumnSql(real, column, origin)),
  ];
}

function readsLater(column: ColumnDefinition, added: readonly ColumnDefinition[]): boolean {
  const later = added.slice(added.indexOf(column) + 1);
  return column.generated !== "no" && later.some(({ name }) => column.expression?.includes(name));
}
