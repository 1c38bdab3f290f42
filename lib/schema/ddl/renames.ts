/** Only an object's old and new names are known. The way between them must take no name that another object may hold. */
import { createHash } from "node:crypto";
import { quoteIdentifier, quoteName, type QualifiedName } from "../../postgres/quote";

const TEMPORARY_PREFIX = "_tidemark_renaming_";

/** The same for the same marks, so that a rehearsal's statements are those that run. */
export function nameSuffixOf(...marks: (string | number)[]): string {
  return createHash("sha256").update(JSON.stringify(marks)).digest("hex").slice(0, 12);
}

/** What an object is called while it trades names with another. `marks` tell it from any other that may be doing so. */
export function temporaryName(...marks: (string | number)[]): string {
  return TEMPORARY_PREFIX + nameSuffixOf(...marks);
}

export function isTemporaryName(name: string): boolean {
  return name.startsWith(TEMPORARY_PREFIX);
}

/** It passes through the new name in the old schema. `what` is TABLE, TYPE or the like. */
function directRenameSql(what: string, from: QualifiedName, to: QualifiedName): string[] {
  const alter = (name: string): string => `ALTER ${what} ${quoteName({ schema: from.schema, name })}`;
  return [
    ...(from.name === to.name ? [] : [`${alter(from.name)} RENAME TO ${quoteIdentifier(to.name)}`]),
    ...(from.schema === to.schema ? [] : [`${alter(to.name)} SET SCHEMA ${quoteIdentifier(to.schema)}`]),
  ];
}

/** To be run in one transaction. What changes both its name and its schema moves under a temporary name. */
export function renameSql(what: string, from: QualifiedName, to: QualifiedName): string[] {
  if (from.name === to.name || from.schema === to.schema) return directRenameSql(what, from, to);
  const moved = { schema: to.schema, name: temporaryName(what, quoteName(from)) };
  return [...directRenameSql(what, from, moved), ...directRenameSql(what, moved, to)];
}

export interface Rename {
  from: string;
  to: string;
}

/** Where names trade places, it renames in two passes. */
export function renameAllSql(
  renames: readonly Rename[],
  statement: (from: string, to: string, rename: Rename) => string,
): string[] {
  if (!renames.some(({ to }) => renames.some(({ from }) => from === to)))
    return renames.map((rename) => statement(rename.from, rename.to, rename));
  const temporary = (index: number): string => TEMPORARY_PREFIX + String(index);
  return [
    ...renames.map((rename, index) => statement(rename.from, temporary(index), rename)),
    ...renames.map((rename, index) => statement(temporary(index), rename.to, rename)),
  ];
}

/** Those renames whose old name is there, and whose new name is free or about to be. */
export function possibleRenames(wanted: readonly Rename[], present: readonly string[]): Rename[] {
  const renames = wanted.filter(({ from, to }) => from !== to && present.includes(from));
  const free = renames.filter(({ to }) => !present.includes(to) || renames.some(({ from }) => from === to));
  return free.length === renames.length ? free : possibleRenames(free, present);
}
