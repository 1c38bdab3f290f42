import { TableError } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { quoteIdentifier, sameName } from "../../postgres/quote";
import { earlierOf } from "../diff/earlier-object";
import { ancestorsOf } from "../read/ancestors";
import type { Prerequisite, DestinationDefinition } from "../read/definition-types";
import { inDialectOf } from "../read/dialect";
import { LOCK_PREREQUISITES_SQL, withPrerequisitesLocked } from "./advisory-lock";
import { DdlRunner } from "./ddl-runner";
import { linkTable } from "./hierarchy";
import { planPrerequisites, type Step } from "./prerequisite-plan";
import { createTableSql, finishTableSql } from "./table-ddl";

/** The commit that needs these objects comes later in the WAL, and flushes theirs with its own. */
const BEGIN = "BEGIN; SET LOCAL synchronous_commit = off";

/**
 * Makes what a table needs and the destination lacks, each in a transaction of its own. With `previous`, it also follows
 * what was renamed or redefined since.
 *
 * A table's ancestors are left to its own transaction, unless something else names them. Another table may have their names
 * until then. And their changes are followed through their partitions, so one that outlived an interrupted copy, with none,
 * would keep a shape that later partitions do not fit.
 */
export async function createPrerequisites(
  destination: Connection,
  definition: DestinationDefinition,
  previous?: DestinationDefinition,
): Promise<void> {
  const plan = (): Promise<Step[]> => planEarlyPrerequisites(destination, definition, previous);
  if ((await plan()).length === 0) return;

  await withPrerequisitesLocked(destination, async () => {
    for (const steps of grouped(await plan())) {
      const work = async (): Promise<void> => {
        for (const step of steps) await perform(destination, definition, step);
      };
      await destination.transaction(work, BEGIN).catch((error: unknown) => {
        if (!(error instanceof TableError && steps.every(({ prerequisite }) => prerequisite.optional))) throw error;
      });
    }
  });
}

/** What `createPrerequisites` would do now. */
export async function planEarlyPrerequisites(
  destination: Connection,
  definition: DestinationDefinition,
  previous?: DestinationDefinition,
): Promise<Step[]> {
  const early = definition.prerequisites.filter(({ late, onlyAbove }) => !late && !onlyAbove);
  const steps = await planPrerequisites(destination, early, (object) => earlierOf(object, definition, previous));
  const renamed = previous ? renamedParents(definition, previous) : [];
  // Readers use a parent's name, so it changes in the table's own transaction unless something new must have it first.
  const isNeeded = steps.some(({ prerequisite, update }) => !update && spellsAny(prerequisite, renamed));
  return steps.filter(
    ({ prerequisite, update }) =>
      isNeeded || !update || !(renamed.includes(prerequisite) || followsRename(prerequisite, renamed)),
  );
}

function renamedParents(definition: DestinationDefinition, previous: DestinationDefinition): Prerequisite[] {
  const parents = ancestorsOf(definition);
  return definition.prerequisites.filter(
    (one) => one.table && parents.includes(one.table) && !sameName(earlierOf(one, definition, previous) ?? one, one),
  );
}

/** Whether making it may name one of the tables. */
function spellsAny({ create, table }: Prerequisite, tables: readonly Prerequisite[]): boolean {
  const texts = table ? [JSON.stringify(table), table.partitionOf?.name ?? ""] : create;
  return tables.some(({ name }) => texts.some((text) => text.includes(name) || text.includes(quoteIdentifier(name))));
}

function followsRename(object: Prerequisite, parents: readonly Prerequisite[]): boolean {
  return object.kind === "function" && !object.optional && !object.late && spellsAny(object, parents);
}

/** Does what `createPrerequisites` would, in the transaction of a rehearsal. */
export async function rehearsePrerequisites(
  destination: Connection,
  definition: DestinationDefinition,
  previous: DestinationDefinition,
): Promise<void> {
  for (const step of await planEarlyPrerequisites(destination, definition, previous))
    await perform(destination, definition, step).catch((error: unknown) => {
      if (!(error instanceof TableError && step.prerequisite.optional)) throw error;
    });
}

/** A domain commits with its checks: a later call would take it for finished. */
function grouped(steps: readonly Step[]): Step[][] {
  const groups: Step[][] = [];
  for (const step of steps) {
    const { prerequisite } = step;
    const isItsDomain = (other: Step): boolean =>
      prerequisite.kind === "domain check" && sameName(other.prerequisite, prerequisite);
    const first = groups.findIndex((group) => group.some(isItsDomain));
    groups.push([...(first < 0 ? [] : groups.splice(first).flat()), step]);
  }
  return groups;
}

/** Makes those of `objects` that are missing, in the caller's transaction. */
export async function createMissing(
  destination: Connection,
  definition: DestinationDefinition,
  objects: readonly Prerequisite[],
): Promise<void> {
  const required = objects.filter(({ optional }) => !optional);
  for (const step of await planPrerequisites(destination, required))
    if (!step.update) await perform(destination, definition, step);
}

/** Makes the ancestors that `createPrerequisites` has left out, in the caller's transaction. */
export async function createMissingParents(destination: Connection, definition: DestinationDefinition): Promise<void> {
  const above = definition.prerequisites.filter(({ onlyAbove }) => onlyAbove);
  if (above.length === 0 || (await planPrerequisites(destination, above)).length === 0) return;
  await destination.execute(LOCK_PREREQUISITES_SQL);
  await createMissing(destination, definition, above);
}

/** Renames the ancestors that still have their names from `previous`, where their new ones are free, and follows functions that name them. */
export async function followParentRenames(
  destination: Connection,
  definition: DestinationDefinition,
  previous: DestinationDefinition,
): Promise<void> {
  const earlier = (object: Prerequisite): Prerequisite | undefined => earlierOf(object, definition, previous);
  const renamed = renamedParents(definition, previous);
  if (renamed.length === 0) return;
  const naming = definition.prerequisites.filter((one) => followsRename(one, renamed));
  for (const step of await planPrerequisites(destination, [...renamed, ...naming], earlier))
    if (step.update) await perform(destination, definition, step);
}

function remedyFor({ prerequisite: { kind, schema, name, create, takesSuperuser }, update }: Step): string {
  if (kind === "extension" && update)
    return `It is in another schema there. Run: ALTER EXTENSION ${quoteIdentifier(name)} SET SCHEMA ${quoteIdentifier(schema)};`;
  if (kind === "extension")
    return `Install it on the destination's server, and have a superuser run: ${create.join()};`;
  if (takesSuperuser && !update) return `Have a superuser run in the destination: ${create.join(";\n")};`;
  if (update)
    return "Change it in the destination as it was changed in the upstream, or make Tidemark's role its owner.";
  return "Create it in the destination as it is in the upstream, or grant Tidemark's role what that takes.";
}

async function perform(destination: Connection, definition: DestinationDefinition, step: Step): Promise<void> {
  const { description, create, table } = step.prerequisite;
  const action = `${step.update ? "change" : "create"} ${description}`;
  const ddl = new DdlRunner(destination, definition, { code: "cannot_create", action, hint: remedyFor(step) });
  if (step.update) await ddl.run(step.update);
  else if (table) {
    await ddl.run([...createTableSql(table, destination.major), ...finishTableSql(table, destination.major)]);
    await linkTable(ddl, table);
  } else if (create.length > 0) await ddl.run(create.map((sql) => inDialectOf(destination.major, sql)));
  else throw ddl.problem("Tidemark does not copy objects of this kind");
}
