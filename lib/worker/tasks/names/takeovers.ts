/**
 * A table that the upstream swaps in for another gets the name in the transaction that makes it whole, and so does a
 * partitioned table above it. Until then the former holder's copy stays under the name, so a reader always finds one of the
 * two. That transaction also stores what became of the holder, so a crash leaves the name with the one or with the other,
 * and the progress says which.
 */
import { createSchemasStatements } from "../../../destination/names/create-schemas";
import { describeSetAside, setAsideCopy, type SetAsideCopy } from "../../../destination/names/dropped-copies";
import { vacateNames, vacateParentName } from "../../../destination/names/temporary-names";
import type { SourceEvent } from "../../../domain/source/report";
import { keptPlaceOf } from "../../../export/kept-place";
import type { Baseline } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import { quoteName, sameName, type QualifiedName } from "../../../postgres/quote";
import { lockHierarchies } from "../../../schema/ddl/advisory-lock";
import { observingDdl, runDdl, type DdlObserver } from "../../../schema/ddl/ddl-observer";
import { lockOwnTables } from "../../../schema/ddl/hierarchy";
import { renameSql } from "../../../schema/ddl/renames";
import { ancestorsOf, lineOf } from "../../../schema/read/ancestors";
import type { DestinationDefinition, TableBody } from "../../../schema/read/definition-types";
import { changedMeanwhile } from "../../common/errors";
import { forEachTable } from "../../ledger/culprit";
import { baselineOf, type Export } from "../../ledger/export";
import type { Entry, TableEvent } from "../../ledger/ledger";
import type { TaskContext } from "../context";
import { checkMayVacate, holdingsOf, isDropped, type Holding } from "./holders";
import { awaitsName, readParentCopies, type ParentCopy } from "./parent-names";

/** Tells the user of copies that have been set aside, once that has committed. */
export async function announceSetAside(
  { worker }: TaskContext,
  loader: Connection,
  events: readonly SourceEvent[],
): Promise<void> {
  for (const event of events) worker.addEvent(event);
  // The next session reads them anyway, so a failure here must not pass for the task's.
  if (events.length > 0) await worker.readSavedRows(loader).catch(() => undefined);
}

/** `table` is the one that gets the name, or the first of its partitions. */
type Takeover = Holding & { table: Export };

interface ParentRename {
  table: Export;
  parent: ParentCopy;
  wanted: TableBody;
}

type Observers = ReadonlyMap<Export, DdlObserver>;

function oncePerName<One extends { wanted: QualifiedName }>(all: readonly One[]): One[] {
  const seen = new Set<string>();
  return all.filter(({ wanted }) => !seen.has(quoteName(wanted)) && seen.add(quoteName(wanted)));
}

/** All make way before any arrives, since they may trade names. */
async function renameParents(
  loader: Connection,
  renames: readonly ParentRename[],
  observers: Observers,
): Promise<void> {
  const vacated = await forEachTable(renames, (one) =>
    observingDdl(loader, observers.get(one.table) ?? null, async () => ({
      ...one,
      temporary: await vacateParentName(loader, one.parent.oid, one.parent.present),
    })),
  );
  await forEachTable(vacated, ({ table, temporary, wanted }) =>
    observingDdl(loader, observers.get(table) ?? null, async () => {
      const moved = { ...temporary, schema: wanted.schema };
      const schemas = (await createSchemasStatements(loader, [wanted.schema])).map(({ sql }) => sql);
      await runDdl(loader, [...schemas, ...renameSql("TABLE", temporary, moved), ...renameSql("TABLE", moved, wanted)]);
    }),
  );
}

/** The names that one transaction takes from other copies, and those that it gives to parents. */
export class Takeovers {
  private parents: readonly ParentCopy[] = [];
  private all: readonly Takeover[] = [];
  private renames: readonly ParentRename[] = [];
  private readonly vacated = new Map<Export, { from: Baseline; destination: Baseline["destination"] }>();
  private readonly setAside = new Map<Takeover, SetAsideCopy | null>();

  private constructor(
    private readonly context: TaskContext,
    /** These tables are altered in the same transaction, and give up their names there by themselves. */
    private readonly lines: ReadonlyMap<Export, readonly TableBody[]>,
  ) {}

  /** For tables that get these definitions in one transaction. */
  static forTables(context: TaskContext, wishes: readonly (readonly [Export, DestinationDefinition])[]): Takeovers {
    return new Takeovers(context, new Map(wishes.map(([table, definition]) => [table, lineOf(definition)])));
  }

  /** For a first copy, which renames no parent. */
  static forOwnName(context: TaskContext, table: Export, definition: DestinationDefinition): Takeovers {
    return new Takeovers(context, new Map([[table, [definition]]]));
  }

  /** Finds who has the names now. Each try of the transaction begins with this. */
  async survey(loader: Connection): Promise<void> {
    this.vacated.clear();
    this.setAside.clear();
    this.decide(await readParentCopies(this.context.ledger, loader));
    if (this.renames.length === 0 && !this.all.some(({ parent }) => parent)) return;
    // Nobody else renames a parent, or attaches to one, from here on.
    await lockHierarchies(loader);
    this.decide(await readParentCopies(this.context.ledger, loader));
  }

  /** Null where its name is free, or its own. */
  takenBy(table: Export): QualifiedName | null {
    const own = this.lines.get(table)?.[0];
    return this.all.find(({ wanted }) => wanted === own)?.wanted ?? null;
  }

  /** The names that pass to parents, each with a partition of that parent. */
  takenByParents(): { table: Export; takes: QualifiedName }[] {
    const ofParents = this.all.filter(({ table, wanted }) => wanted !== this.lines.get(table)?.[0]);
    return ofParents.map(({ table, wanted }) => ({ table, takes: wanted }));
  }

  /** Before readers' views are read as text: those follow a parent that trades with nobody. */
  renameLoneParents(loader: Connection, observers: Observers): Promise<void> {
    const lone = this.renames.filter((one) => !this.isTraded(one));
    return renameParents(loader, lone, observers);
  }

  /** These are steps of the holders' changes, and no part of a plan. */
  async vacate(loader: Connection): Promise<void> {
    await this.lockParents(loader);
    const outside = this.all.filter(({ holder, parent }) =>
      parent ? !this.renames.some((one) => one.parent === parent) : !this.lines.has(holder),
    );
    await forEachTable(outside, (one) => observingDdl(loader, null, () => this.vacateOne(loader, one)));
  }

  /** Once all other holders have made way. */
  renameTradedParents(loader: Connection, observers: Observers): Promise<void> {
    const traded = this.renames.filter((one) => this.isTraded(one));
    return renameParents(loader, traded, observers);
  }

  /** Behind the gate. Its events go before those of the tables that take the names. */
  entry(): Required<Pick<Entry, "events" | "removed">> {
    const removed = [...this.setAside.keys()].flatMap(({ holder, parent }) => (parent ? [] : holder));
    if (!removed.every((holder) => this.context.ledger.has(holder))) throw changedMeanwhile();
    const events = [...this.vacated].map(([holder, names]): TableEvent => {
      checkMayVacate(holder, names.from);
      return [holder, { type: "vacated_names", ...names }];
    });
    return { events, removed };
  }

  /** After the commit. */
  announce(loader: Connection): Promise<void> {
    const events = [...this.setAside].flatMap(([{ holder, parent }, copy]) =>
      copy ? { ...describeSetAside(copy), ...(!parent && { table: holder.name }) } : [],
    );
    return announceSetAside(this.context, loader, events);
  }

  private decide(parents: readonly ParentCopy[]): void {
    const lines = [...this.lines];
    const byOid = new Map(parents.map((parent) => [parent.oid, parent]));
    const holdings = lines.flatMap(([table, line]) =>
      holdingsOf(this.context.ledger, parents, table, line).map((holding) => ({ ...holding, table })),
    );
    const renames = lines.flatMap(([table, line]) =>
      line.slice(1).flatMap((wanted) => {
        const parent = byOid.get(wanted.oid);
        return parent && awaitsName(parent, wanted) ? { table, parent, wanted } : [];
      }),
    );
    [this.parents, this.all, this.renames] = [parents, oncePerName(holdings), oncePerName(renames)];
  }

  private isTraded({ parent, wanted }: ParentRename): boolean {
    return this.all.some((one) => one.parent === parent || sameName(one.wanted, wanted));
  }

  /**
   * A holder may yet leave its parents. A reader locks a parent before it looks for the tables below, so it then finds the
   * old family or the new one, and meets no deadlock.
   */
  private async lockParents(loader: Connection): Promise<void> {
    const lone = new Map(this.renames.filter((one) => !this.isTraded(one)).map((one) => [one.parent, one.wanted]));
    const names = new Map(this.parents.map((parent) => [parent.oid, lone.get(parent) ?? parent.present]));
    const holders = this.all.flatMap(({ holder }) =>
      this.lines.has(holder) || keptPlaceOf(holder.record) ? baselineOf(holder).destination : [],
    );
    const parents = holders.flatMap((holder) => [
      ...holder.inheritanceParents,
      ...ancestorsOf(holder)
        .flatMap(({ oid }) => names.get(oid) ?? [])
        .reverse(),
    ]);
    await lockOwnTables(loader, parents);
  }

  private async vacateOne(loader: Connection, takeover: Takeover): Promise<void> {
    const { holder, parent, wanted } = takeover;
    if (!parent && !sameName(holder.record.table, wanted)) throw changedMeanwhile();
    if (isDropped(takeover))
      this.setAside.set(takeover, await setAsideCopy(loader, wanted, this.context.ledger.fence.sourceId));
    else if (parent) await vacateParentName(loader, parent.oid, parent.present);
    else {
      const from = baselineOf(holder);
      const destination = await vacateNames(loader, from.destination, new Set([quoteName(wanted)]));
      this.vacated.set(holder, { from, destination });
    }
  }
}
