/**
 * Brings tables that are behind up to the stream, in steps beside it. Only the last step makes the stream wait. A copy whose
 * snapshot is ahead of the stream is not started here until the stream has reached it.
 */
import { TableFailure } from "../../../destination/apply/apply-changes";
import { boundParkedRange } from "../../../destination/progress/parking";
import { MIB } from "../../../domain/limits";
import { TableError } from "../../../domain/problem";
import { offsetOf } from "../../../export/states";
import type { Connection } from "../../../postgres/connection";
import { Stopped, judgeError } from "../../common/errors";
import { TargetCache } from "../../ledger/compatibility";
import { culpritOf } from "../../ledger/culprit";
import type { Export, Task } from "../../ledger/export";
import { inspectTables } from "../../ledger/inspect";
import { Replay, STEP_BYTES, replayTo } from "../../ledger/replay";
import type { CatchUpContext } from "../context";
import { isUnknownName, supplyNamedObjects } from "../copy/named-objects";
import { explainRefusal } from "./explain-refusal";
import { settleInheritance } from "./settle-inheritance";

/** Little enough that the stream hardly notices the last step. */
const LAST_STEP_BYTES = MIB;

class CatchUp {
  private readonly targets = new TargetCache();

  constructor(
    private readonly context: CatchUpContext,
    private readonly tables: readonly Export[],
    private readonly writer: Connection,
  ) {}

  async run(signal: AbortSignal): Promise<void> {
    const { context, tables } = this;
    await context.placeSequences(tables, signal);
    await settleInheritance(context, this.writer, tables);
    // A held table proves beside the stream that it can be written again, before it may make the stream wait.
    let mustProve = tables.some(({ state }) => state.name === "held");
    for (let before = Infinity; mustProve || this.parkedBytes > LAST_STEP_BYTES; mustProve = false) {
      const reachedHead = await this.step();
      // Where changes are parked faster than they drain, only making the stream wait ends the chase.
      if (reachedHead && this.parkedBytes >= before) break;
      before = this.parkedBytes;
    }
    // DDL that the stream does not show may have come after the copy, when there was no baseline to compare with.
    await inspectTables(context, tables);
    await Replay.join(context, this.writer, tables, this.targets);
  }

  private get parkedBytes(): number {
    return this.tables.reduce((sum, table) => sum + table.parkedBytes, 0);
  }

  /** Gives whether it reached the position that the stream had when it began. */
  private async step(): Promise<boolean> {
    const { context, tables, writer } = this;
    const head = context.ledger.position;
    const from = tables.map(({ state }) => offsetOf(state, head)).reduce((a, b) => (a < b ? a : b));
    const ids = tables.map(({ id }) => id);
    const to = await boundParkedRange(writer, ids, { from, to: head }, STEP_BYTES);
    await replayTo(context, writer, tables, to, this.targets);
    for (const table of tables) table.obstacle = null;
    return to === head;
  }
}

/** Finds out what a table's refusal of its changes means, and supplies what it can. */
async function explained(context: CatchUpContext, tables: readonly Export[], error: unknown): Promise<unknown> {
  const { problem, isServerWide, retry } = judgeError(error);
  const culprit = culpritOf(error, tables) ?? (tables.length === 1 ? tables[0] : undefined);
  if (error instanceof Stopped || isServerWide || retry !== "slowly" || !culprit) return error;
  const explanation = isUnknownName(error)
    ? // Where the objects cannot be looked for now, the next attempt does it.
      await supplyNamedObjects(context, culprit, problem).catch(() => problem)
    : await explainRefusal(context, culprit, error);
  return new TableFailure(culprit, new TableError(explanation));
}

export async function catchUp(context: CatchUpContext, tables: readonly Export[], task: Task): Promise<void> {
  const { signal } = task.controller;
  for (const table of tables) if (table.state.name === "catching_up") table.progress.phase = "catch_up";
  try {
    await context.watchPublisher.keep();
    await context.connections.writers.use(signal, (writer) => new CatchUp(context, tables, writer).run(signal));
  } catch (error) {
    // Its steps are kept. Only the explanation, which may read the whole table upstream, is work to be done again.
    task.workingSinceMs = performance.now();
    throw await explained(context, tables, error);
  }
}
