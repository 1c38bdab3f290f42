/**
 * Changes a destination table from one definition to another, around a merge that makes its rows equal to the upstream's,
 * all in one transaction. Before the merge the table only becomes more willing: it loses rules and gains nullable columns,
 * so any old row may stay and any new row may enter. After it the rows are the upstream's, which satisfy the new rules.
 *
 * The two definitions say what to touch, so what the user added or left out is left alone. The destination's catalog says
 * what is still to do, so a step that a sibling partition took through their parent is not taken twice. Tables that inherit
 * are instead unlinked, changed one by one under a placeholder parent, and linked again once they agree.
 */
import { isDeepStrictEqual } from "node:util";
import type { Connection } from "../../postgres/connection";
import { quoteName, sameName, type QualifiedName } from "../../postgres/quote";
import { ancestorChanges, TableChange } from "../diff/table-change";
import type { TableBody, DestinationDefinition } from "../read/definition-types";
import { findBody } from "../read/table-body";
import { dropAndRenameColumnsSql, loosenColumnsSql, retypeAndAddColumnsSql, type ValueOrigin } from "./alter-columns";
import { loosenDomainsSql, tightenDomainsSql } from "./alter-domains";
import { dropAndRenameRulesSql, dropOwnRulesSql, renameRebuiltPartsSql } from "./alter-rules";
import { tightenSql } from "./alter-tighten";
import { retuneSql } from "./alter-tuning";
import { attempt, observerOf } from "./ddl-observer";
import { DdlRunner } from "./ddl-runner";
import { attachPartition, missingInheritanceSql } from "./hierarchy";
import { holderOf, dismissSql, givePlaceholderSql, placeholderOf } from "./placeholder-parent";
import { createMissing, createMissingParents, followParentRenames } from "./prerequisites";
import { renameSql } from "./renames";
import { bareColumnSql } from "./table-ddl";

function runnerFor(destination: Connection, to: DestinationDefinition): DdlRunner {
  return new DdlRunner(destination, to, {
    code: "cannot_reshape",
    action: `follow a schema change of ${quoteName(to)}`,
    hint: "Drop or change what the message names in the destination. It can be made again once the table has caught up.",
  });
}

/**
 * A column is retyped through the parent, in every partition at once, and a rule that one of them has lost upstream may
 * not fit the new type. So this is run for all the partitions of a merge before any of them is altered.
 */
export async function shedPartitionRules(
  destination: Connection,
  from: DestinationDefinition,
  to: DestinationDefinition,
): Promise<void> {
  if (!from.partitionOf || isDeepStrictEqual(from, to)) return;
  const real = await findBody(destination, from);
  if (!real) return;
  const ddl = runnerFor(destination, to);
  // A check that it has from its parent is refused here, and goes with the parent's.
  for (const sql of dropOwnRulesSql(new TableChange(from, to), real)) await ddl.attempt([sql]);
}

/**
 * A table that leaves its parent changes its own columns, and must not also get the parent's changes: two names would trade
 * places twice. So this is run for all tables of a transaction before any of them is altered.
 */
export async function detachLeaving(
  destination: Connection,
  from: DestinationDefinition,
  to: DestinationDefinition,
): Promise<void> {
  if (!from.partitionOf || isDeepStrictEqual(from, to)) return;
  const own = new TableChange(from, to);
  for (const change of [...ancestorChanges(from, to).reverse(), own]) {
    if (isDeepStrictEqual(change.from.partitionOf, change.to.partitionOf)) continue;
    const real = await findBody(destination, change === own ? from : change.to);
    if (real) await runnerFor(destination, to).run(detachSql(change, real));
  }
}

/** `createPrerequisites(destination, to, from)` must have run before the transaction began. */
export async function alterBeforeMerge(
  destination: Connection,
  from: DestinationDefinition,
  to: DestinationDefinition,
  origin: ValueOrigin = "merge",
): Promise<void> {
  if (isDeepStrictEqual(from, to)) return;
  const ddl = runnerFor(destination, to);
  await ddl.run(loosenDomainsSql(from, to));
  const own = new TableChange(from, to);
  await rename(ddl, own);
  await followParentRenames(destination, to, from);

  const topDown = [];
  for (const change of [...ancestorChanges(from, to).reverse(), own]) {
    // The user's own table need not be a partition.
    const real = change === own ? await readReal(ddl, to) : await findBody(destination, change.to);
    if (!real) continue;
    await ddl.run(detachSql(change, real));
    await disinherit(ddl, change, real);
    topDown.push(change);
  }
  for (const change of topDown) await loosen(ddl, change, origin);
}

export async function alterAfterMerge(
  destination: Connection,
  from: DestinationDefinition,
  to: DestinationDefinition,
): Promise<void> {
  if (isDeepStrictEqual(from, to)) return;
  const ddl = runnerFor(destination, to);
  // A dropped column takes its sequence along.
  await createMissing(
    destination,
    to,
    to.prerequisites.filter(({ onlyAbove }) => !onlyAbove),
  );
  await createMissingParents(destination, to);
  await ddl.run(await tightenDomainsSql(destination, from, to));

  const above = ancestorChanges(from, to);
  const bottomUp = [new TableChange(from, to), ...above];
  for (const change of bottomUp.filter(({ to }) => to.partitionOf).reverse())
    await ddl.run(renameRebuiltPartsSql(change, await readReal(ddl, change.to)));
  for (const change of bottomUp) {
    const real = await readReal(ddl, change.to);
    const tightening = await tightenSql(destination, change, above, real);
    await ddl.run(tightening);
    const tightened = tightening.length > 0 ? await readReal(ddl, change.to) : real;
    for (const statements of retuneSql(change, tightened, destination.major)) await ddl.attempt(statements);
    if (!real.partitionOf && !isDeepStrictEqual(change.from.partitionOf, change.to.partitionOf))
      await attachPartition(ddl, change.to);
    // Another table may still use it.
    for (const sequence of abandonedSequences(change, real, to))
      await ddl.attempt([`DROP SEQUENCE ${quoteName(sequence)}`]);
  }
  // A relative that still has its old shape refuses the link, and makes it when its own turn comes.
  for (const link of await missingInheritanceSql(ddl, to)) await ddl.attempt([link]);
}

async function readReal(ddl: DdlRunner, name: QualifiedName): Promise<TableBody> {
  const real = await findBody(ddl.destination, name);
  if (!real) throw ddl.problem(`table ${quoteName(name)} does not exist there`);
  return real;
}

async function rename(ddl: DdlRunner, { from, to }: TableChange): Promise<void> {
  const real = sameName(from, to) ? undefined : await findBody(ddl.destination, from);
  if (!real) return;
  // Owned sequences would move along, to where their successors already are.
  const followed = from.schema === to.schema ? [] : followedSequences(from, real);
  await ddl.run([
    ...followed.map((sequence) => `ALTER SEQUENCE ${quoteName(sequence)} OWNED BY NONE`),
    ...renameSql("TABLE", from, to),
  ]);
}

/** Those that a column owns in the destination because it once did upstream. */
function followedSequences(from: TableBody, real: TableBody): QualifiedName[] {
  const ownedBy = ({ columns }: TableBody): QualifiedName[] => columns.flatMap(({ ownedSequences }) => ownedSequences);
  return ownedBy(real).filter((sequence) => ownedBy(from).some((other) => sameName(other, sequence)));
}

function abandonedSequences(
  { from }: TableChange,
  real: TableBody,
  { prerequisites }: DestinationDefinition,
): QualifiedName[] {
  return followedSequences(from, real).filter((sequence) => !prerequisites.some((other) => sameName(other, sequence)));
}

function detachSql({ from, to }: TableChange, real: TableBody): string[] {
  const parent = real.partitionOf;
  if (!parent || !from.partitionOf || isDeepStrictEqual(from.partitionOf, to.partitionOf)) return [];
  if (to.partitionOf?.bound === from.partitionOf.bound && sameName(parent, to.partitionOf)) return [];
  return [`ALTER TABLE ${quoteName(parent)} DETACH PARTITION ${quoteName(real)}`];
}

async function disinherit(ddl: DdlRunner, { from, to }: TableChange, real: TableBody): Promise<void> {
  const agrees = isDeepStrictEqual([from.columns, from.checks], [to.columns, to.checks]);
  for (const side of ["inheritanceParents", "inheritanceChildren"] as const)
    for (const relative of real[side]) {
      const isIn = (table: TableBody): boolean => table[side].some((other) => sameName(other, relative));
      if (isIn(to) ? agrees : !isIn(from)) continue;
      const [child, parent] = side === "inheritanceParents" ? [real, relative] : [relative, real];
      // It may stay a relative under another name.
      const mayStay = isIn(to) || to[side].some((other) => !from[side].some((old) => sameName(old, other)));
      await ddl.run([
        ...(mayStay ? givePlaceholderSql(await readReal(ddl, child), ddl.destination.major) : []),
        `ALTER TABLE ${quoteName(child)} NO INHERIT ${quoteName(parent)}`,
      ]);
    }
  // Nobody else would look for a placeholder parent above a table that inherits nothing.
  const placeholder = to.inheritanceParents.length === 0 && placeholderOf(real);
  if (placeholder) await ddl.run(dismissSql(placeholder, real));
}

async function loosen(ddl: DdlRunner, change: TableChange, origin: ValueOrigin): Promise<void> {
  let real = await readReal(ddl, change.to);
  const apply = async (statements: string[]): Promise<void> => {
    if (statements.length === 0) return;
    await ddl.run(statements);
    real = await readReal(ddl, change.to);
  };
  await apply([...dropAndRenameRulesSql(change, real), ...dropAndRenameColumnsSql(change, real)]);
  await apply(loosenColumnsSql(change, real, ddl.destination.major));
  for (const alternatives of retypeAndAddColumnsSql(change, real, origin)) await ddl.runFirstAccepted(alternatives);
  if (!observerOf(ddl.destination)?.rehearsal?.isObstructed) return;
  // A default that names an uncommitted enum label is refused, and the later steps must find the column all the same.
  for (const column of change.to.columns.filter((one) => !change.earlierColumn(one)))
    await attempt(
      ddl.destination,
      `ALTER TABLE ${quoteName(holderOf(real))} ADD COLUMN IF NOT EXISTS ${bareColumnSql(column)}`,
    );
}
