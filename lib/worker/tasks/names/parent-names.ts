/**
 * A partitioned table is no export, so nothing stores its name in the destination, and the name in a partition's baseline
 * may since have passed to another table. It is found from below instead: as what its partitions are attached to.
 */
import { createSchemasStatements } from "../../../destination/names/create-schemas";
import { describeSetAside, setAsideCopy } from "../../../destination/names/dropped-copies";
import { readParentNames } from "../../../destination/names/temporary-names";
import type { SourceEvent } from "../../../domain/source/report";
import type { Connection } from "../../../postgres/connection";
import { sameName, quoteName, type QualifiedName } from "../../../postgres/quote";
import { lockHierarchies } from "../../../schema/ddl/advisory-lock";
import { observerOf, runDdl } from "../../../schema/ddl/ddl-observer";
import { isTemporaryName, temporaryName, renameSql } from "../../../schema/ddl/renames";
import { ancestorsOf } from "../../../schema/read/ancestors";
import type { DestinationDefinition } from "../../../schema/read/definition-types";
import { changedMeanwhile } from "../../common/errors";
import type { Export } from "../../ledger/export";
import type { TaskContext } from "../context";
import { keepingReadersObjects } from "../readers-objects";
import { Takeovers, announceSetAside, holderOf, isToBeAltered } from "./takeovers";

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
      ? ancestorsOf(below.record.baseline.destination)
      : []
    ).entries())
      if (!parents.has(knownAs.oid) || below.record.state.name !== "dropped")
        parents.set(knownAs.oid, { oid: knownAs.oid, knownAs, below, depth });
  return [...parents.values()];
}

/** The names that the copies of dropped partitioned tables have now. */
export async function readDroppedParents({ ledger }: TaskContext, loader: Connection): Promise<QualifiedName[]> {
  const dropped = knownParents(ledger.exports).filter(({ below }) => below.state.name === "dropped");
  const places = dropped.map(({ below, depth }) => ({ partition: below.record.table, depth }));
  return (await readParentNames(loader, places)).filter((name) => name !== null);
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

/** Gives what the user is to be told. */
async function renameParents(
  context: TaskContext,
  loader: Connection,
  definition: DestinationDefinition,
  nameOf: NameOf,
): Promise<SourceEvent[]> {
  const [told, later]: [SourceEvent[], string[]] = [[], []];
  for (const { parent, present, wanted } of await planRenames(context, loader, definition, nameOf)) {
    if (!wanted && parent.below.record.state.name === "dropped") {
      const copy = await setAsideCopy(loader, present, context.ledger.fence.sourceId);
      if (copy) told.push(describeSetAside(copy));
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

/** How the copies of exports give up names that parents need. */
interface Holders {
  vacate(): Promise<void>;
  /** Before and after that. */
  nameOf: NameOf;
}

/**
 * Gives the parents of `definition` their names, in the caller's transaction. A parent that is there under another name is
 * whole, so it takes the readers' objects along with the name. Gives what the user is to be told.
 */
export async function passParentNames(
  context: TaskContext,
  loader: Connection,
  { table, definition }: { table: Export; definition: DestinationDefinition },
  holders: Holders,
): Promise<SourceEvent[]> {
  const renames = await planRenames(context, loader, definition, holders.nameOf);
  if (renames.length === 0) return holders.vacate().then(() => []);
  await lockHierarchies(loader);
  const observer = observerOf(loader);
  const takers = renames.flatMap(({ wanted }) => (wanted ? { table, observer, change: null, takes: wanted } : []));
  return keepingReadersObjects(loader, takers, async () => {
    await holders.vacate();
    return renameParents(context, loader, definition, holders.nameOf);
  });
}

/** Call outside a transaction. It also takes the table's own name from a partitioned table. */
export async function settleParentNames(
  context: TaskContext,
  loader: Connection,
  table: Export,
  definition: DestinationDefinition,
): Promise<void> {
  const { ledger } = context;
  const parents = ancestorsOf(definition);
  const isHeld = parents.some((parent) => holderOf(ledger, parent));
  if (!isHeld && (await planRenames(context, loader, definition, storedNameOf)).length === 0) return;
  const takeovers = Takeovers.forParents(context, table, parents);
  await loader.execute("BEGIN");
  const told = await passParentNames(
    context,
    loader,
    { table, definition },
    {
      vacate: () => takeovers.vacate(loader),
      nameOf: (other) => takeovers.nameOf(other),
    },
  );
  await ledger.exclusively(() => ledger.commit(loader, { ...takeovers.entry(), needsAllEvents: true }));
  await takeovers.announce(loader);
  await announceSetAside(context, loader, told);
}
