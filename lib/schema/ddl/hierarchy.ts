/**
 * Tables of one hierarchy are finished in any order and at the same time. Each takes one lock, holds it until it commits,
 * and only then looks for its relatives. Of two relatives the later therefore sees the earlier, and no link is missed.
 */
import { TableError, TransientError } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { quoteName, type QualifiedName } from "../../postgres/quote";
import { sqlStateOf } from "../../postgres/sqlstate";
import type { TableBody } from "../read/definition-types";
import { lockHierarchies } from "./advisory-lock";
import type { DdlRunner } from "./ddl-runner";
import { PLACEHOLDER_PREFIX } from "./placeholder-parent";

/** Its bounds overlap a sibling's, the default partition still has rows of its range, or its parent has other columns. */
const RELATIVES_LAG: readonly (string | undefined)[] = ["42P17", "23514", "42804"];

export async function attachPartition(ddl: DdlRunner, table: TableBody): Promise<void> {
  const { partitionOf } = table;
  if (!partitionOf) return;
  await lockHierarchies(ddl.destination);
  try {
    await ddl.run([`ALTER TABLE ${quoteName(partitionOf)} ATTACH PARTITION ${quoteName(table)} ${partitionOf.bound}`]);
  } catch (error) {
    if (!(error instanceof TableError) || !RELATIVES_LAG.includes(sqlStateOf(error))) throw error;
    const hint =
      "The partition is attached once its parent and siblings have caught up. If they have, remove the cause.";
    throw new TransientError({ ...error.problem, code: "waiting_for_relatives", hint }, { cause: error });
  }
}

/** The statements that link a table to those of its inheritance parents and children that exist and are not yet linked. */
export async function missingInheritanceSql(
  ddl: DdlRunner,
  table: TableBody,
  { leavesPlaceholders = false } = {},
): Promise<string[]> {
  const links: [child: QualifiedName, parent: QualifiedName][] = [
    ...table.inheritanceParents.map((parent): [QualifiedName, QualifiedName] => [table, parent]),
    ...table.inheritanceChildren.map((child): [QualifiedName, QualifiedName] => [child, table]),
  ];
  if (links.length === 0) return [];
  await lockHierarchies(ddl.destination);
  const missing = await ddl.destination.rows<{ sql: string }>(
    `SELECT format('ALTER TABLE %s INHERIT %s', child.oid::regclass, parent.oid::regclass) AS sql
     FROM unnest($1::name[], $2::name[], $3::name[], $4::name[]) WITH ORDINALITY link (child_schema, child, parent_schema, parent, place)
     JOIN pg_namespace cn ON cn.nspname = child_schema JOIN pg_class child ON (child.relname, child.relnamespace) = (link.child, cn.oid)
     JOIN pg_namespace pn ON pn.nspname = parent_schema JOIN pg_class parent ON (parent.relname, parent.relnamespace) = (link.parent, pn.oid)
     WHERE child.relkind = 'r' AND parent.relkind = 'r'
       AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = child.oid AND inhparent = parent.oid)
       AND NOT ($5 AND EXISTS (
         SELECT FROM pg_inherits JOIN pg_class s ON s.oid = inhparent WHERE inhrelid = child.oid AND starts_with(s.relname, $6)))
     ORDER BY place`,
    [
      links.map(([child]) => child.schema),
      links.map(([child]) => child.name),
      links.map(([, parent]) => parent.schema),
      links.map(([, parent]) => parent.name),
      leavesPlaceholders,
      PLACEHOLDER_PREFIX,
    ],
  );
  return missing.map(({ sql }) => sql);
}

export async function linkTable(ddl: DdlRunner, table: TableBody): Promise<void> {
  await attachPartition(ddl, table);
  // Such a child is linked at its release. Until then its parent may have an older shape, or it may be streaming.
  await ddl.run(await missingInheritanceSql(ddl, table, { leavesPlaceholders: true }));
}

/** Locks, in this order and against readers, those of the tables that exist and that the role may alter. */
export async function lockOwnTables(destination: Connection, tables: readonly QualifiedName[]): Promise<void> {
  if (tables.length === 0) return;
  const own = await destination.rows<{ name: string }>(
    `SELECT name FROM unnest($1::text[]) WITH ORDINALITY given (name, place) JOIN pg_class ON oid = to_regclass(name)
     WHERE relkind IN ('r', 'p') AND pg_has_role(relowner, 'USAGE') ORDER BY place`,
    [[...new Set(tables.map(quoteName))]],
  );
  if (own.length > 0) await destination.execute(`LOCK TABLE ${own.map(({ name }) => `ONLY ${name}`).join(", ")}`);
}
