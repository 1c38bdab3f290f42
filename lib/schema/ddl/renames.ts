/** Only an object's old and new names are known. The way between them must take no name that another object may hold. */
import { randomBytes } from "node:crypto";
import { quoteIdentifier, quoteName, type QualifiedName } from "../../postgres/quote";

const TEMPORARY_PREFIX = "_tidemark_renaming_";

/** What an object is called while it trades names with another. */
export function temporaryName(): string {
  return TEMPORARY_PREFIX + randomBytes(6).toString("hex");
}

export function isTemporaryName(name: string): boolean {
  return name.startsWith(TEMPORARY_PREFIX);
}

/** The shortest way, for people to read. It passes through the new name in the old schema. `what` is TABLE, TYPE or the like. */
export function directRenameSql(what: string, from: QualifiedName, to: QualifiedName): string[] {
  const alter = (name: string): string => `ALTER ${what} ${quoteName({ schema: from.schema, name })}`;
  return [
    ...(from.name === to.name ? [] : [`${alter(from.name)} RENAME TO ${quoteIdentifier(to.name)}`]),
    ...(from.schema === to.schema ? [] : [`${alter(to.name)} SET SCHEMA ${quoteIdentifier(to.schema)}`]),
  ];
}

/** To be run in one transaction. What changes both its name and its schema moves under a temporary name. */
export function renameSql(what: string, from: QualifiedName, to: QualifiedName): string[] {
  if (from.name === to.name || from.schema === to.schema) return directRenameSql(what, from, to);
  const moved = { schema: to.schema, name: temporaryName() };
  return [...directRenameSql(what, from, moved), ...directRenameSql(what, moved, to)];
}

export interface Rename {
  from: string;
  to: string;
}

/** Renames in two passes, so that names may trade places. */
export function renameAllSql(
  renames: readonly Rename[],
  statement: (from: string, to: string, rename: Rename) => string,
): string[] {
  const passing = (index: number): string => TEMPORARY_PREFIX + String(index);
  return [
    ...renames.map((rename, index) => statement(rename.from, passing(index), rename)),
    ...renames.map((rename, index) => statement(passing(index), rename.to, rename)),
  ];
}

/** Those renames whose old name is there, and whose new name is free or about to be. */
export function possibleRenames(wanted: readonly Rename[], present: readonly string[]): Rename[] {
  const renames = wanted.filter(({ from, to }) => from !== to && present.includes(from));
  const free = renames.filter(({ to }) => !present.includes(to) || renames.some(({ from }) => from === to));
  return free.length === renames.length ? free : possibleRenames(free, present);
}
