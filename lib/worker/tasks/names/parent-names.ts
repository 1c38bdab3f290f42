/**
 * A partitioned table is no export, so nothing stores its name in the destination, and the name in a partition's baseline
 * may since have passed to another table. It is found from below instead: as what its partitions are attached to.
 */
import { createSchemasStatements } from "../../../destination/names/create-schemas";
import { renameDroppedCopy } from "../../../destination/names/dropped-copies";
import { readParentNames } from "../../../destination/names/temporary-names";
import { isChangingSchema } from "../../../export/status";
import type { Connection } from "../../../postgres/connection";
import { sameName, quoteName, type QualifiedName } from "../../../postgres/quote";
import { lockHierarchies } from "../../../schema/ddl/advisory-lock";
import { runDdl } from "../../../schema/ddl/ddl-observer";
import { isTemporaryName, temporaryName, renameSql } from "../../../schema/ddl/renames";
import { ancestorsOf } from "../../../schema/read/ancestors";
import type { DestinationDefinition } from "../../../schema/read/definition-types";
import { changedMeanwhile } from "../../common/errors";
import type { Export } from "../../ledger/export";
import type { TaskContext } from "../context";

interface Parent {
  oid: number;
  /** In the baseline of `below`, which is `depth` levels under it. */
  knownAs: QualifiedName;
  below: Export;
  depth: number;
}

export function isToBeAltered({ record }: Export): boolean {
  return isChangingSchema(record) || record.state.name === "needs_refresh" || record.state.name === "dropping";
}

/** A parent that has a living partition is known by that one. */
function knownParents(exports: readonly Export[]): Parent[] {
  const parents = new Map<number, Parent>();
  for (const below of exports)
    for (const [depth, knownAs] of (below.record.baseline
      ? ancestorsOf(below.record.baseline.destination)
      : []
    ).entries())
      if (!parents.has(knownAs.oid) || below.record.state.name !== "dropped")
        parents.set(knownAs.oid, { oid: knownAs.oid, knownAs, below, depth });
  return [...parents.values()];
}

/**
 * For a new partition that has just been attached. Its siblings may have taken their parent to another name during its
 * copy, and then it has made a second one under the old name.
 */
export async function refuseSecondParent(
  session: TaskContext,
  loader: Connection,
  definition: DestinationDefinition,
): Promise<void> {
  for (const own of ancestorsOf(definition)) {
    const parent = knownParents(session.ledger.exports).find(({ oid }) => oid === own.oid);
    if (!parent || parent.below.record.state.name === "dropped") continue;
    const { knownAs, below, depth } = parent;
    if (sameName(knownAs, own) && !isToBeAltered(below)) continue;
    const [present] = await readParentNames(loader, [{ partition: below.record.table, depth }]);
    if (present && !sameName(present, own)) throw changedMeanwhile();
  }
}

/** A table's name in the destination, which in a rehearsal may not be the stored one. */
type NameOf = (table: Export) => QualifiedName;

const storedNameOf: NameOf = ({ record }) => record.table;

interface ParentRename {
  parent: Parent;
  present: QualifiedName;
  /** Absent where it is only in the way. */
  wanted?: QualifiedName;
}

async function planRenames(
  { ledger }: TaskContext,
  loader: Connection,
  definition: DestinationDefinition,
  nameOf: NameOf,
): Promise<ParentRename[]> {
  const own = ancestorsOf(definition);
  const needed = [definition, ...own];
  const parents = knownParents(ledger.exports);
  const names = await readParentNames(
    loader,
    parents.map(({ below, depth }) => ({ partition: nameOf(below), depth })),
  );
  return parents.flatMap((parent, place) => {
    const [present, wanted] = [names[place], own.find(({ oid }) => oid === parent.oid)];
    if (!present || (wanted && sameName(present, wanted))) return [];
    // Where the upstream has not renamed it, another name is the user's choice.
    const isRenamed = wanted && (isTemporaryName(present.name) || !sameName(parent.knownAs, wanted));
    if (isRenamed) return { parent, present, wanted };
    return !wanted && needed.some((table) => sameName(table, present)) ? { parent, present } : [];
  });
}

/** In the caller's transaction. Gives what the user is to be told. */
export async function renameParents(
  context: TaskContext,
  loader: Connection,
  definition: DestinationDefinition,
  nameOf = storedNameOf,
): Promise<string[]> {
  if ((await planRenames(context, loader, definition, nameOf)).length === 0) return [];
  await lockHierarchies(loader);
  const [told, later]: [string[], string[]] = [[], []];
  for (const { parent, present, wanted } of await planRenames(context, loader, definition, nameOf)) {
    if (!wanted && parent.below.record.state.name === "dropped") {
      const newName = String(await renameDroppedCopy(loader, present));
      told.push(
        `The copy of ${quoteName(present)}, which was dropped upstream, is now named ${newName}, since its name is needed again.`,
      );
      continue;
    }
    const temporary = { schema: present.schema, name: temporaryName("parent", parent.oid, quoteName(present)) };
    await runDdl(loader, renameSql("TABLE", present, temporary));
    if (!wanted) continue;
    later.push(...(await createSchemasStatements(loader, [wanted.schema])).map(({ sql }) => sql));
    later.push(...renameSql("TABLE", temporary, { ...temporary, schema: wanted.schema }));
    later.push(...renameSql("TABLE", { ...temporary, schema: wanted.schema }, wanted));
  }
  await runDdl(loader, [...new Set(later)]);
  return told;
}

/** Gives the parents of `definition` their names, and takes the names that it needs from other partitioned tables. */
export async function settleParentNames(
  context: TaskContext,
  loader: Connection,
  definition: DestinationDefinition,
): Promise<void> {
  if ((await planRenames(context, loader, definition, storedNameOf)).length === 0) return;
  for (const message of await loader.transaction(() => renameParents(context, loader, definition)))
    context.worker.addEvent({ level: "info", code: "table_set_aside", message });
}
