/**
 * Brings tables that are behind up to the stream, from their parked changes.
 *
 * A table's rows reflect every commit below its offset, and its parked log is whole from there to the stream position.
 * Each step replays a range and commits the new offset with the rows, beside the running stream. The last step holds
 * the gate, so the stream stands still at one position: everything below it is replayed, and in the same transaction
 * the table becomes `streaming`, so everything from it on is applied directly. A copy whose snapshot is ahead of the
 * stream is not started here until the stream has reached it, or it would get changes that it already holds.
 */
import { TableFailure } from "../../../destination/apply/apply-changes";
import { boundParkedRange } from "../../../destination/progress/parking";
import { BEGIN_WRITING } from "../../../destination/writer";
import { MIB } from "../../../domain/limits";
import type { Lsn } from "../../../domain/lsn";
import type { ExportRecord } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import { runPipeline } from "../../../postgres/pipeline";
import { Stopped, judgeTableError } from "../../common/errors";
import { TargetCache, baselineOf } from "../../ledger/compatibility";
import type { Export } from "../../ledger/export";
import { holdTables } from "../../ledger/hold-tables";
import { culpritOf } from "../../ledger/holding";
import { countReplayed, replayParked, type Replayed } from "../../ledger/replay";
import { explainRefusal } from "../../monitors/catalog/explain";
import { inspectTables } from "../../monitors/catalog/inspect";
import { placeSequencesOf } from "../../monitors/sequences/sync";
import type { Session } from "../../runtime/session";
import { isUnknownName, supplyNamedObjects } from "../copy/named-objects";
import { discardParkedOf, startTask } from "../tasks";
import { settleInheritance } from "./settle-inheritance";

export const STEP_BYTES = 16 * MIB;
/** Little enough that the stream hardly notices the last step. */
export const LAST_STEP_BYTES = MIB;
const RETRY = { firstMs: 250, longestMs: 3000 };
/** A search for the objects that a table names reads the whole table upstream. */
const REST_TO_SEARCH_RATIO = 10;

class Drain {
  private readonly targets = new TargetCache();

  constructor(
    private readonly session: Session,
    private readonly tables: readonly Export[],
    private readonly writer: Connection,
  ) {}

  async run(signal: AbortSignal): Promise<void> {
    const { session, tables } = this;
    await placeSequencesOf(session, tables, signal);
    await settleInheritance(session, this.writer, tables);
    // A held table proves beside the stream that it can be written again, before it may make the stream wait.
    let mustProve = tables.some(({ record }) => record.status === "held");
    for (let before = Infinity; mustProve || this.parkedBytes > LAST_STEP_BYTES; mustProve = false) {
      const reachedHead = await this.step();
      // Where changes are parked faster than they drain, only making the stream wait ends the chase.
      if (reachedHead && this.parkedBytes >= before) break;
      before = this.parkedBytes;
    }
    // DDL that the stream does not show may have come after the copy, when there was no baseline to compare with.
    await inspectTables(session, tables);
    await session.ledger.exclusively(async () => {
      const { position } = session.ledger;
      await this.commit(position, "streaming", await this.replay(position));
    });
  }

  private get parkedBytes(): number {
    return this.tables.reduce((sum, table) => sum + table.parkedBytes, 0);
  }

  /** Gives whether it reached the position that the stream had when it began. */
  private async step(): Promise<boolean> {
    const { session, tables, writer } = this;
    const head = session.ledger.position;
    const from = tables.map(offsetOf).reduce((least, offset) => (offset < least ? offset : least));
    const ids = tables.map(({ id }) => id);
    const to = await boundParkedRange(writer, ids, { from, to: head }, STEP_BYTES);
    const done = await this.replay(to);
    await session.ledger.exclusively(() => this.commit(to, "catching_up", done));
    return to === head;
  }

  private async replay(to: Lsn): Promise<{ replayed: Replayed[]; noteFreed: () => void }> {
    const { tables, writer } = this;
    const withWork = tables.filter(({ parkedBytes }) => parkedBytes > 0);
    for (const [table, error] of await this.targets.prepare(writer, withWork)) throw new TableFailure(table, error);
    await runPipeline(writer, BEGIN_WRITING);
    const replayed: Replayed[] = [];
    for (const table of tables) {
      const into = withWork.includes(table) && { target: this.targets.targetOf(table), baseline: baselineOf(table) };
      replayed.push(
        into ? await replayParked(writer, table, into, { from: offsetOf(table), to }) : { changes: 0, drift: 0 },
      );
    }
    return { replayed, noteFreed: await discardParkedOf(writer, tables, to) };
  }

  private async commit(
    to: Lsn,
    status: ExportRecord["status"],
    done: { replayed: Replayed[]; noteFreed: () => void },
  ): Promise<void> {
    const { session, tables } = this;
    if (!tables.every(({ isBehind, isReshaping }) => isBehind && !isReshaping)) throw new Stopped();
    const mended = tables.filter(({ record }) => record.status === "held");
    await session.ledger.commit(this.writer, {
      changes: tables.map((table, place) => {
        const drift = table.record.drift + (done.replayed[place]?.drift ?? 0);
        // One that is ahead of this step, since its copy is newer than the others', keeps its own offset.
        return [
          table,
          { status, error: null, proposal: null, drift, offset: offsetOf(table) > to ? offsetOf(table) : to },
        ];
      }),
    });
    done.noteFreed();
    for (const [place, table] of tables.entries()) {
      countReplayed(session, table, done.replayed[place]);
      if (status === "streaming") table.catchUpGroup = null;
      table.drainRetry.reset();
      if (table.copyRetry.isDue) table.obstacle = null;
    }
    for (const { name } of mended)
      session.worker.addEvent({
        level: "info",
        code: "table_released",
        table: name,
        message: "The table takes changes again.",
      });
  }
}

function offsetOf({ record }: Export): Lsn {
  return record.offset ?? record.addedAt;
}

async function recordFailure(session: Session, tables: readonly Export[], error: unknown): Promise<void> {
  const verdict = judgeTableError(error);
  const culprit = culpritOf(error, tables) ?? (tables.length === 1 ? tables[0] : undefined);
  if (verdict.isServerWide || !culprit) {
    for (const table of tables) {
      table.drainRetry.later(RETRY);
      table.obstacle = verdict.problem;
    }
    return;
  }
  if (!isUnknownName(error)) {
    culprit.drainRetry.later(RETRY);
    return holdTables(session, [culprit], await explainRefusal(session, culprit, error));
  }
  const startedAtMs = performance.now();
  // Where the objects cannot be looked for now, the next attempt does it.
  const problem = await supplyNamedObjects(session, culprit, verdict.problem).catch(() => verdict.problem);
  culprit.drainRetry.later(RETRY, (performance.now() - startedAtMs) * REST_TO_SEARCH_RATIO);
  await holdTables(session, [culprit], problem);
}

export function startDrain(session: Session, tables: readonly Export[]): void {
  for (const table of tables) if (table.record.status === "catching_up") table.phase = "catch_up";
  startTask(session, { kind: "drain" }, tables, {
    run: ({ signal }) =>
      session.connections.writers.use(signal, (writer) => new Drain(session, tables, writer).run(signal)),
    failed: (error) => recordFailure(session, tables, error),
  });
}
