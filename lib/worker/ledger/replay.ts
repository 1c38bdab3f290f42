/**
 * Applies parked changes, and commits them with the event that says so.
 *
 * A table's rows reflect every commit below its offset, and its parked log is whole from there to the stream position. So a
 * replay may end at any position that the stream has passed, beside the running stream. One that joins holds the gate, and
 * the stream stands still: everything below its position is replayed, and everything from it on is applied directly.
 */
import { TableFailure, applyChanges } from "../../destination/apply/apply-changes";
import { readParked, type LsnRange } from "../../destination/progress/parking";
import { BEGIN_WRITING } from "../../destination/writer";
import { MIB } from "../../domain/limits";
import type { Lsn } from "../../domain/lsn";
import type { TrafficCounters } from "../../domain/source/report";
import type { ExportEvent } from "../../export/events";
import type { Baseline } from "../../export/record";
import { offsetOf } from "../../export/states";
import type { Change } from "../../pgoutput/messages";
import type { Connection } from "../../postgres/connection";
import { runPipeline } from "../../postgres/pipeline";
import type { TargetTable } from "../../schema/read/types";
import { TargetCache, checkChangesCompatible } from "./compatibility";
import { baselineOf, type Export } from "./export";
import type { Entry, Ledger } from "./ledger";

/** Of one table, in one transaction of a long replay. */
export const STEP_BYTES = 16 * MIB;

export interface ReplayScope {
  ledger: Ledger;
  worker: { counters: TrafficCounters };
}

/** Where changes go, and how those of an earlier shape are made to fit. */
interface Into {
  target: TargetTable;
  baseline: Baseline;
  convert?: (change: Change) => Change;
}

interface Replayed {
  changes: number;
  drift: number;
}

/** A table, and the event that says what its replay has reached. */
type Outcome = readonly [Export, (reached: { offset: Lsn; drift: number }) => ExportEvent];

/** In the caller's transaction. The changes stay parked. */
export async function applyParked(writer: Connection, table: Export, into: Into, range: LsnRange): Promise<Replayed> {
  const replayed = { changes: 0, drift: 0 };
  if (table.parkedBytes === 0 || range.from >= range.to) return replayed;
  const { target, baseline, convert } = into;
  try {
    for await (const parked of readParked(writer, table.id, range)) {
      const changes = convert ? parked.map(convert) : parked;
      checkChangesCompatible(changes, baseline);
      const sides = { target, mapping: baseline.mapping, upstreamKey: baseline.shape.keyColumns };
      const drift = await applyChanges(writer, [{ owner: table, changes, ...sides }]);
      replayed.changes += changes.length;
      replayed.drift += drift.get(table) ?? 0;
    }
    return replayed;
  } catch (error) {
    throw error instanceof TableFailure ? error : new TableFailure(table, error);
  }
}

/** One destination transaction that brings tables to `position`, which the stream has passed. */
export class Replay {
  private readonly replayed = new Map<Export, Replayed>();

  private constructor(
    private readonly scope: ReplayScope,
    private readonly writer: Connection,
    private readonly position: Lsn,
  ) {}

  static async begin(scope: ReplayScope, writer: Connection, position: Lsn): Promise<Replay> {
    await runPipeline(writer, BEGIN_WRITING);
    return new Replay(scope, writer, position);
  }

  /** Replays the rest of the tables' changes while the stream waits, and makes them streaming. */
  static join(scope: ReplayScope, writer: Connection, tables: readonly Export[], targets: TargetCache): Promise<void> {
    return scope.ledger.exclusively(async () => {
      const replay = await Replay.begin(scope, writer, scope.ledger.position);
      await replay.apply(tables, targets);
      const commit = await replay.prepareCommit(
        tables.map((table) => [table, ({ drift }) => ({ type: "joined", drift })]),
      );
      await commit();
    });
  }

  get changes(): number {
    return [...this.replayed.values()].reduce((sum, { changes }) => sum + changes, 0);
  }

  /** To the tables as their baselines have them. */
  async apply(tables: readonly Export[], targets = new TargetCache()): Promise<void> {
    const withWork = tables.filter(({ parkedBytes }) => parkedBytes > 0);
    for (const [table, error] of await targets.prepare(this.writer, withWork)) throw new TableFailure(table, error);
    for (const table of withWork)
      await this.applyTo(table, { target: targets.targetOf(table), baseline: baselineOf(table) });
  }

  /** May be repeated after a rollback to a savepoint. */
  async applyTo(table: Export, into: Into): Promise<void> {
    const range = { from: offsetOf(table.state, this.position), to: this.position };
    this.replayed.set(table, await applyParked(this.writer, table, into, range));
  }

  /**
   * Throws `Stopped` if a table has left the state that its event is for: it must then keep its parked changes. `more` is
   * called behind the gate, and its events go first.
   */
  async commit(outcomes: readonly Outcome[], more?: () => Entry): Promise<void> {
    await this.scope.ledger.exclusively(await this.prepareCommit(outcomes, more));
  }

  /** Does what needs no gate, and gives the rest. */
  private async prepareCommit(outcomes: readonly Outcome[], more?: () => Entry): Promise<() => Promise<void>> {
    const { scope, writer, position: offset, replayed } = this;
    const tables = outcomes.map(([table]) => table);
    const parkedBytes = await scope.ledger.discardParked(writer, tables, offset);
    const events = outcomes.map(
      ([table, eventOf]) => [table, eventOf({ offset, drift: replayed.get(table)?.drift ?? 0 })] as const,
    );
    return async () => {
      const { events: first = [], ...entry } = more?.() ?? {};
      await scope.ledger.commit(writer, { ...entry, events: [...first, ...events], needsAllEvents: true, parkedBytes });
      for (const [table, { changes }] of replayed) table.counters.updates_committed += changes;
      scope.worker.counters.updates_committed += this.changes;
    };
  }
}

/** Brings tables that are catching up to `position`, and leaves them out of the stream. */
export async function replayTo(
  scope: ReplayScope,
  writer: Connection,
  tables: readonly Export[],
  position: Lsn,
  targets?: TargetCache,
): Promise<void> {
  const replay = await Replay.begin(scope, writer, position);
  await replay.apply(tables, targets);
  await replay.commit(tables.map((table) => [table, (reached) => ({ type: "replayed", ...reached })]));
}

/** Takes the streaming ones out of the stream at one position, which it gives. All will join it together. */
export async function leaveStream(ledger: Ledger, writer: Connection, tables: readonly Export[]): Promise<Lsn> {
  const event = { type: "left_stream", group: groupOf(tables) } as const;
  let position = 0n;
  await ledger.update(writer, () => {
    position = ledger.position;
    return { events: tables.map((table) => [table, event]) };
  });
  return position;
}

/** For tables that are to join the stream together. */
export function groupOf(tables: readonly Export[]): string | null {
  return tables.length > 1 ? (tables[0]?.id ?? null) : null;
}
