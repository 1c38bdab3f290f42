/**
 * A partitioned table is no export, so nothing stores its name in the destination, and the name in a partition's baseline
 * may since have passed to another table. It is found from below instead: as what its partitions are attached to.
 */
import { createSchemasStatements } from "../../../destination/names/create-schemas";
import { renameDroppedCopy } from "../../../destination/names/dropped-copies";
import { readParentNames } from "../../../destination/names/temporary-names";
import type { Connection } from "../../../postgres/connection";
import { sameName, quoteName, type QualifiedName } from "../../../postgres/quote";
import { lockHierarchies } from "../../../schema/ddl/advisory-lock";
import { isTemporaryName, temporaryName, renameSql } from "../../../schema/ddl/renames";
import { ancestorsOf } from "../../../schema/read/ancestors";
import type { TableDefinition } from "../../../schema/read/definition";
import type { Export } from "../../ledger/export";
import type { Session } from "../../runtime/session";
import { changedMeanwhile } from "../schema-change/examine";

interface Parent {
  oid: number;
  /** In the baseline of `below`, which is `depth` levels under it. */
  knownAs: QualifiedName;
  below: Export;
  depth: number;
}

/** A parent that has a living partition is known by that one. */
function knownParents(exports: readonly Export[]): Parent[] {
  const parents = new Map<number, Parent>();
  for (const below of exports)
    for (const [depth, knownAs] of (below.record.baseline
      ? ancestorsOf(below.record.baseline.definition)
      : []
    ).entries())
      if (!parents.has(knownAs.oid) || below.record.status !== "dropped")
        parents.set(knownAs.oid, { oid: knownAs.oid, knownAs, below, depth });
  return [...parents.values()];
}

/**
 * For a new partition that has just been attached. Its siblings may have taken their parent to another name during its
 * copy, and then it has made a second one under the old name.
 */
export async function refuseSecondParent(
  session: Session,
  loader: Connection,
  definition: TableDefinition,
): Promise<void> {
  for (const own of ancestorsOf(definition)) {
    const parent = knownParents(session.ledger.exports).find(({ oid }) => oid === own.oid);
    if (!parent || parent.below.record.status === "dropped") continue;
    const { knownAs, below, depth } = parent;
    if (sameName(knownAs, own) && !below.isReshaping && !below.record.needsRefresh) continue;
    const [present] = await readParentNames(loader, [{ partition: below.record.table, depth }]);
    if (present && !sameName(present, own)) throw changedMeanwhile();
  }
}

/** Gives the parents of `definition` their names, and takes the names that it needs from other partitioned tables. */
export async function settleParentNames(
  session: Session,
  loader: Connection,
  definition: TableDefinition,
): Promise<void> {
  const own = ancestorsOf(definition);
  const needed = [definition, ...own];
  const plan = async (): Promise<{ parent: Parent; present: QualifiedName; wanted?: QualifiedName }[]> => {
    const parents = knownParents(session.ledger.exports);
    const names = await readParentNames(
      loader,
      parents.map(({ below, depth }) => ({ partition: below.record.table, depth })),
    );
    return parents.flatMap((parent, place) => {
      const [present, wanted] = [names[place], own.find(({ oid }) => oid === parent.oid)];
      if (!present || (wanted && sameName(present, wanted))) return [];
      // Where the upstream has not renamed it, another name is the user's choice.
      const isRenamed = wanted && (isTemporaryName(present.name) || !sameName(parent.knownAs, wanted));
      if (isRenamed) return { parent, present, wanted };
      return !wanted && needed.some((table) => sameName(table, present)) ? { parent, present } : [];
    });
  };
  if ((await plan()).length === 0) return;

  const messages = await loader.transaction(async () => {
    await lockHierarchies(loader);
    const [told, later]: [string[], string[]] = [[], []];
    for (const { parent, present, wanted } of await plan()) {
      if (!wanted && parent.below.record.status === "dropped") {
        const newName = String(await renameDroppedCopy(loader, present));
        told.push(
          `The copy of ${quoteName(present)}, which was dropped upstream, is now named ${newName}, since its name is needed again.`,
        );
        continue;
      }
      const passing = { schema: present.schema, name: temporaryName() };
      await loader.execute(renameSql("TABLE", present, passing).join());
      if (!wanted) continue;
      later.push(...(await createSchemasStatements(loader, [wanted.schema])).map(({ sql }) => sql));
      later.push(...renameSql("TABLE", passing, { ...passing, schema: wanted.schema }));
      later.push(...renameSql("TABLE", { ...passing, schema: wanted.schema }, wanted));
    }
    for (const sql of new Set(later)) await loader.execute(sql);
    return told;
  });
  for (const message of messages) session.worker.addEvent({ level: "info", code: "table_set_aside", message });
}
