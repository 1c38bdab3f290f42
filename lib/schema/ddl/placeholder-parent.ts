/**
 * A column or a check counts as inherited only if its table has never had it without a parent, and no statement of a plain
 * owner makes it so afterwards. But a child is copied before or after its parents, and changes its shape apart from them.
 * For those times it has a placeholder parent: an empty, hidden parent with all its columns and its inherited rules, and no other
 * child. Once the real parents are linked the placeholder goes, and whatever they lack becomes the child's own by itself.
 */
import { HIDDEN_TABLE_PREFIX } from "../../domain/names";
import type { Connection } from "../../postgres/connection";
import { supports } from "../../postgres/features";
import { quoteIdentifier, quoteName, sameName, type QualifiedName } from "../../postgres/quote";
import { SQLSTATE, sqlStateOf } from "../../postgres/sqlstate";
import { addChecksSql } from "../read/check-sql";
import type { ColumnDefinition, TableBody } from "../read/definition-types";
import { jsonListSql, relationNameSql } from "../read/sql";
import { lockHierarchies } from "./advisory-lock";
import { attempt } from "./ddl-observer";
import { nameSuffixOf } from "./renames";
import {
  alterColumnSql,
  bareColumnSql,
  identitySql,
  notNullName,
  setDefaultSql,
  storageSql,
  tuningSql,
  typeSql,
} from "./table-ddl";

export const PLACEHOLDER_PREFIX = `${HIDDEN_TABLE_PREFIX}parent_`;

export function placeholderOf(real: TableBody): QualifiedName | undefined {
  return real.inheritanceParents.find(({ name }) => name.startsWith(PLACEHOLDER_PREFIX));
}

/** The table to alter for a part of `real`. What a child inherits changes through its placeholder. */
export function holderOf(real: TableBody, isInherited = true): QualifiedName {
  return (isInherited ? placeholderOf(real) : undefined) ?? real;
}

/** From 18 on. Left to the server, the constraint would be named after the placeholder. */
export function notNullClause(table: QualifiedName, column: ColumnDefinition): string {
  const name = notNullName(table, column);
  return name === null ? "NOT NULL" : `CONSTRAINT ${quoteIdentifier(name)} NOT NULL`;
}

function createPlaceholder(child: TableBody, major: number): { placeholder: QualifiedName; sql: string } {
  const placeholder = { schema: child.schema, name: PLACEHOLDER_PREFIX + nameSuffixOf(child.oid, child.name) };
  const columns = child.columns.map(
    (column) =>
      `${bareColumnSql(column)} ${supports(major, "notNullConstraints") && column.inheritedNotNull ? notNullClause(child, column) : ""}`,
  );
  return { placeholder, sql: `CREATE TABLE ${quoteName(placeholder)} (${columns.join(", ")})` };
}

function ownPartsSql(child: TableBody, column: ColumnDefinition, major: number): string[] {
  const { name, notNull, inheritedNotNull, notNullConstraint, lateDefault, identity } = column;
  const noInherit = notNullConstraint?.noInherit ? " NO INHERIT" : "";
  const setNotNull = supports(major, "notNullConstraints")
    ? `ALTER TABLE ${quoteName(child)} ADD ${notNullClause(child, column)} ${quoteIdentifier(name)}${noInherit}`
    : alterColumnSql(child, column, "SET NOT NULL");
  return [
    ...(lateDefault ? [] : setDefaultSql(child, column)),
    ...(notNull && !(supports(major, "notNullConstraints") && inheritedNotNull) ? [setNotNull] : []),
    ...(identity ? [alterColumnSql(child, column, `ADD ${identitySql(identity)}`)] : []),
    ...tuningSql(child, column, major),
  ];
}

/** What `createTableSql` is to a table that inherits nothing. */
export function createChildSql(child: TableBody, major: number): string[] {
  const { placeholder, sql } = createPlaceholder(child, major);
  const own = child.columns.filter(({ inherited }) => !inherited);
  const columns = own.map((column) => `${quoteIdentifier(column.name)} ${typeSql(column)}`).join(", ");
  return [
    // It outlives a child that somebody has dropped.
    `DROP TABLE IF EXISTS ${quoteName(placeholder)}`,
    sql,
    `CREATE TABLE ${quoteName(child)} (${columns}) INHERITS (${quoteName(placeholder)}) ${storageSql(child, major)}`,
    ...child.columns.flatMap((column) => ownPartsSql(child, column, major)),
  ];
}

/** For a child of the destination that is about to leave its parents for a while. */
export function givePlaceholderSql(real: TableBody, major: number): string[] {
  if (placeholderOf(real)) return [];
  const { placeholder, sql } = createPlaceholder(real, major);
  const checks = real.checks.filter(({ inherited }) => inherited);
  return [
    sql,
    ...addChecksSql(placeholder, checks),
    `ALTER TABLE ${quoteName(real)} INHERIT ${quoteName(placeholder)}`,
  ];
}

interface Placeholder {
  name: QualifiedName;
  /** Null once that has been dropped. */
  child: QualifiedName | null;
  /** The child's other parents, in their order. */
  linked: QualifiedName[];
}

const PLACEHOLDERS_SQL = `
  SELECT ${relationNameSql("s.oid")} AS name, ${relationNameSql("h.inhrelid")} AS child,
    ${jsonListSql(relationNameSql("inhparent"), "inhseqno", "pg_inherits WHERE inhrelid = h.inhrelid AND inhparent <> s.oid")} AS linked
  FROM pg_class s LEFT JOIN pg_inherits h ON h.inhparent = s.oid
  WHERE s.relkind = 'r' AND starts_with(s.relname, $1) AND pg_has_role(s.relowner, 'USAGE')`;

export type Child = QualifiedName & Partial<Pick<TableBody, "inheritanceParents">>;

export function dismissSql(placeholder: QualifiedName, child: QualifiedName | null): string[] {
  const unlink = child ? [`ALTER TABLE ${quoteName(child)} NO INHERIT ${quoteName(placeholder)}`] : [];
  return [...unlink, `DROP TABLE ${quoteName(placeholder)}`];
}

/** Gives the parents that refused the child. */
async function link(
  destination: Connection,
  child: QualifiedName,
  linked: readonly QualifiedName[],
  parents: readonly QualifiedName[],
): Promise<QualifiedName[]> {
  // The order of parents shows in a dump, so those that are linked out of turn are linked again.
  const misplaced = parents.findIndex((parent, place) => !linked[place] || !sameName(linked[place], parent));
  const refusing = [];
  for (const parent of misplaced < 0 ? [] : parents.slice(misplaced)) {
    const verbs = linked.some((other) => sameName(other, parent)) ? ["NO INHERIT", "INHERIT"] : ["INHERIT"];
    const sql = verbs.map((verb) => `ALTER TABLE ${quoteName(child)} ${verb} ${quoteName(parent)}`).join(";");
    if ((await exists(destination, parent)) && !(await attempt(destination, sql))) refusing.push(parent);
  }
  return refusing;
}

async function exists(destination: Connection, table: QualifiedName): Promise<boolean> {
  const sql = "SELECT FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2";
  return (await destination.execute(sql, [table.schema, table.name])) > 0;
}

export interface RefusedLink {
  child: QualifiedName;
  parent: QualifiedName;
}

/**
 * Links these tables to their parents and takes their placeholder parents away, and drops those that have lost their child. Call it
 * outside a transaction: each child is locked for a moment only, since it may be streaming. A child whose lock, or whose
 * parent's, cannot be had fails the call, unless there is an `onLocked` to take it.
 */
export async function releasePlaceholders(
  destination: Connection,
  children: readonly Child[],
  onLocked?: (child: QualifiedName, error: unknown) => void,
): Promise<RefusedLink[]> {
  const byName = new Map(children.map((child) => [quoteName(child), child.inheritanceParents ?? []]));
  const refused: RefusedLink[] = [];
  for (const { name, child, linked } of await destination.rows<Placeholder>(PLACEHOLDERS_SQL, [PLACEHOLDER_PREFIX])) {
    const parents = child ? byName.get(quoteName(child)) : [];
    if (!parents) continue;
    await destination
      .transaction(async () => {
        await lockHierarchies(destination);
        // A relative may have done it meanwhile.
        if (!(await exists(destination, name))) return;
        if (child)
          for (const parent of await link(destination, child, linked, parents)) refused.push({ child, parent });
        await destination.execute(dismissSql(name, child).join(";"));
      })
      .catch((error: unknown) => {
        if (!child || !onLocked || sqlStateOf(error) !== SQLSTATE.lockNotAvailable) throw error;
        onLocked(child, error);
      });
  }
  return refused;
}
