/**
 * A table that the upstream swaps in for another gets the name in the transaction that makes it whole. Until then the
 * former holder's copy stays under it, so a reader always finds one of the two. That transaction also stores what became
 * of the holder, so a crash leaves the name with the one or with the other, and the progress says which.
 */
import { describeSetAside, setAsideCopy, type SetAsideCopy } from "../../../destination/names/dropped-copies";
import { vacateNames } from "../../../destination/names/temporary-names";
import { TransientError } from "../../../domain/problem";
import type { SourceEvent } from "../../../domain/source/report";
import type { Baseline } from "../../../export/record";
import { isChangingSchema } from "../../../export/status";
import type { Connection } from "../../../postgres/connection";
import { quoteName, sameName, type QualifiedName } from "../../../postgres/quote";
import { observingDdl } from "../../../schema/ddl/ddl-observer";
import { changedMeanwhile } from "../../common/errors";
import { forEachTable } from "../../ledger/culprit";
import { baselineOf, type Export } from "../../ledger/export";
import type { Entry, Ledger, TableEvent } from "../../ledger/ledger";
import type { TaskContext } from "../context";

export function waitingFor({ name }: Export): TransientError {
  const message = `The table needs a name or a place that the copy of ${name} still has.`;
  return new TransientError({ code: "name_in_use", message, hint: "It follows once that one has given it up." });
}

export function isToBeAltered({ record }: Export): boolean {
  return isChangingSchema(record) || record.state.name === "needs_refresh" || record.state.name === "dropping";
}

/** The export whose copy has this name in the destination. */
export function holderOf({ exports }: Ledger, name: QualifiedName): Export | undefined {
  return exports.find(({ record }) => record.baseline !== null && sameName(record.table, name));
}

/** The other export whose copy has the name that `table` is to get. */
export function predecessorOf(ledger: Ledger, { record }: Export, name: QualifiedName): Export | undefined {
  return record.baseline && sameName(record.table, name) ? undefined : holderOf(ledger, name);
}

/** Behind the gate: throws unless a living table's copy may get other names than those of `baseline`. */
export function checkMayVacate(holder: Export, baseline: Baseline): void {
  if (holder.record.baseline !== baseline) throw changedMeanwhile();
  // A last replay counts on the table's name. So does a refresh, once it has passed this gate between catch-up and merge.
  const { phase } = holder.progress;
  const needsName = holder.state.name === "dropping" || phase === "catch_up" || phase === "merge";
  if (needsName || !isToBeAltered(holder)) throw waitingFor(holder);
}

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

interface Takeover {
  table: Export;
  name: QualifiedName;
  holder: Export;
}

/** The names that one transaction takes from other exports' copies. */
export class Takeovers {
  private readonly vacated = new Map<Export, { from: Baseline; destination: Baseline["destination"] }>();
  private readonly setAside = new Map<Export, SetAsideCopy | null>();

  private constructor(
    private readonly context: TaskContext,
    private readonly all: readonly Takeover[],
    /** They are altered in the same transaction, and give up their names there by themselves. */
    private readonly together: readonly Export[],
  ) {}

  /** For tables that get these names in one transaction. */
  static forTables(context: TaskContext, wishes: readonly (readonly [Export, QualifiedName])[]): Takeovers {
    const all = wishes.flatMap(([table, name]) => {
      const holder = predecessorOf(context.ledger, table, name);
      return holder ? { table, name, holder } : [];
    });
    return new Takeovers(
      context,
      all,
      wishes.map(([table]) => table),
    );
  }

  static forParents(context: TaskContext, table: Export, parents: readonly QualifiedName[]): Takeovers {
    const all = parents.flatMap((name) => {
      const holder = holderOf(context.ledger, name);
      return holder ? { table, name, holder } : [];
    });
    return new Takeovers(context, all, []);
  }

  /** In the transaction, where it may no longer be the stored one. */
  nameOf(table: Export): QualifiedName {
    return this.setAside.get(table)?.table ?? this.vacated.get(table)?.destination ?? table.record.table;
  }

  /** Null where its name is free, or its own. */
  takenBy(table: Export): QualifiedName | null {
    return this.all.find((one) => one.table === table)?.name ?? null;
  }

  /** In the caller's transaction. These are steps of the holders' changes, and no part of a plan. */
  async vacate(loader: Connection): Promise<void> {
    const outside = this.all.filter(({ holder }) => !this.together.includes(holder));
    await forEachTable(outside, (one) => observingDdl(loader, null, () => this.vacateOne(loader, one)));
  }

  /** Behind the gate. Its events go before those of the tables that take the names. */
  entry(): Required<Pick<Entry, "events" | "removed">> {
    const removed = [...this.setAside.keys()];
    if (!removed.every((holder) => this.context.ledger.has(holder))) throw changedMeanwhile();
    const events = [...this.vacated].map(([holder, names]): TableEvent => {
      checkMayVacate(holder, names.from);
      return [holder, { type: "vacated_names", ...names }];
    });
    return { events, removed };
  }

  /** After the commit. */
  announce(loader: Connection): Promise<void> {
    const events = [...this.setAside].flatMap(([{ name }, copy]) =>
      copy ? { ...describeSetAside(copy), table: name } : [],
    );
    return announceSetAside(this.context, loader, events);
  }

  private async vacateOne(loader: Connection, { holder, name }: Takeover): Promise<void> {
    if (!sameName(holder.record.table, name)) throw changedMeanwhile();
    if (holder.state.name === "dropped") {
      this.setAside.set(holder, await setAsideCopy(loader, name, this.context.ledger.fence.sourceId));
      return;
    }
    const from = baselineOf(holder);
    const destination = await vacateNames(loader, from.destination, new Set([quoteName(name)]));
    this.vacated.set(holder, { from, destination });
  }
}
