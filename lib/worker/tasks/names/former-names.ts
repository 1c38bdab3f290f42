/** The names that a change takes from a table or its parents, and that other tables have upstream by now. */
import { findDependents, leftBehind } from "../../../destination/names/dependents";
import { TransientError } from "../../../domain/problem";
import type { Connection } from "../../../postgres/connection";
import { quoteName, sameName, type QualifiedName } from "../../../postgres/quote";
import { lineOf } from "../../../schema/read/ancestors";
import type { TableBody, TableDefinition } from "../../../schema/read/definition-types";
import type { Export } from "../../ledger/export";
import { withoutQuotes } from "../../ledger/successors";
import type { TaskContext } from "../context";
import { isNameHeld, type Renaming } from "./successors";

interface Rename {
  table: Export;
  /** Upstream, like `present`. */
  former: QualifiedName;
  present: QualifiedName;
  copy: TableBody;
}

function renamesOf({ table, from, to }: Renaming): Rename[] {
  const find = (side: TableDefinition, { oid }: TableBody): TableBody | undefined =>
    lineOf(side).find((one) => one.oid === oid);
  return lineOf(to.definition).flatMap((present) => {
    const [former, copy] = [find(from.definition, present), find(to.destination, present)];
    return former && copy && !sameName(former, present) ? { table, former, present, copy } : [];
  });
}

async function amongTaken({ connections }: TaskContext, renames: readonly Rename[]): Promise<Rename[]> {
  if (renames.length === 0) return [];
  const taken = await connections.catalog((upstream) =>
    upstream.rows<QualifiedName>(
      `SELECT nspname AS schema, relname AS name FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
       WHERE (nspname, relname) IN (SELECT * FROM unnest($1::name[], $2::name[])) AND relkind IN ('r', 'p')`,
      [renames.map(({ former }) => former.schema), renames.map(({ former }) => former.name)],
    ),
  );
  return renames.filter(({ former }) => taken.some((name) => sameName(name, former)));
}

/**
 * The stream may tell of a rename before the catalog's watcher has found the table that has the name now, or the
 * new partitions of a parent that takes another's name.
 */
export async function awaitSighting(context: TaskContext, changes: readonly Renaming[]): Promise<void> {
  const isSeen = ({ table: { upstream }, present }: Rename): boolean =>
    [upstream.name, ...upstream.ancestors].map(withoutQuotes).includes(withoutQuotes(quoteName(present)));
  const renames = changes.flatMap(renamesOf).filter((rename) => !isSeen(rename));
  const parents = new Map(renames.filter(({ copy }) => copy.partitionKey).map((one) => [one.copy.oid, one]));
  const taking = [...parents.values()].find(({ copy }) => isNameHeld(context.ledger, copy));
  const passed = taking?.present ?? (await amongTaken(context, renames))[0]?.former;
  if (passed)
    throw new TransientError({
      code: "table_changed",
      message: `Another table is now called ${quoteName(passed)}.`,
      hint: "Tidemark follows both by itself.",
    });
}

/** After the change: names the user's objects that went with a renamed table, and not to the one that has its name. */
export async function warnOfLeftBehind(
  context: TaskContext,
  loader: Connection,
  changes: readonly Renaming[],
): Promise<void> {
  const renames = [...new Map(changes.flatMap(renamesOf).map((rename) => [quoteName(rename.copy), rename])).values()];
  // A table that took a name has got that name's objects.
  const leavers = renames.filter(({ present }) => !renames.some(({ former }) => sameName(former, present)));
  for (const { table, former, copy } of await amongTaken(context, leavers)) {
    const dependents = await findDependents(loader, copy);
    const message = `Another table is now called ${quoteName(former)}. The former one's copy is ${quoteName(copy)}.`;
    if (dependents.length > 0) context.worker.addEvent({ ...leftBehind(message, dependents), table: table.name });
  }
}
