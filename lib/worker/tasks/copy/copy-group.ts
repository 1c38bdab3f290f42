/**
 * Tables that are copied together, each in as many slices as it takes. Those that have not begun share a snapshot, and get
 * another when that has grown old. One with a stored copy takes its own: a plain one while pages are left, since that
 * waits for nobody, and then one at an exact position, to read the touched keys again.
 */
import { setMaxListeners } from "node:events";
import { backoffMs } from "../../../domain/backoff";
import type { Problem } from "../../../domain/problem";
import type { StoredCopy } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import { Stopped, judgeError } from "../../common/errors";
import { childController, pause, unlessAborted } from "../../common/waiting";
import type { Export, Task } from "../../ledger/export";
import { Pipes } from "../../snapshot/pipes";
import type { SharedSnapshot } from "../../snapshot/shared-snapshot";
import { cleanUp, dropCopies } from "../clean-up";
import type { CopyContext } from "../context";
import { Claims } from "../names/claims";
import { prepareToMend } from "./mend";
import { pagedBytesMin } from "./sizing";
import { StartAgain, type Slice } from "./slice";

const RETRY = { firstMs: 100, longestMs: 10_000 };
/** In a row and with no headway. The task then fails, and its kind's policy takes over. */
const INTERRUPTIONS_MAX = 20;
/** The copy has not begun. It waits for another table, and must not keep its turn. */
const WAITS: readonly Problem["code"][] = ["waiting_for_table", "waiting_for_named_table", "plan_changed"];
const BEFORE_ROWS: readonly Problem["code"][] = ["name_in_use", "waiting_for_successor"];

const OUTRUN = { message: "Its snapshot ended, and rows change upstream faster than they are read again." };

export interface TableCopy<Result> {
  table: Export;
  task: Task;
  /** Gives null where the table needs another slice. */
  attempt(slice: Slice, claims: Claims): Promise<Result | null>;
  /** Whether to try again here after an interruption, though the table has stored nothing. */
  isWorthWaiting?(): boolean;
}

interface Taking {
  shared: SharedSnapshot;
  taken: Promise<void>;
  kept: StoredCopy | null;
}

export class CopyGroup {
  private readonly pipes: Pipes;
  /** Those that wait for their turn. */
  private readonly queued: Set<Export>;
  private readonly snapshots = new Map<Export, Taking>();
  private claims: Promise<Claims> | null = null;

  /** `copy` must be called for each of the tables. They get their turns in that order. */
  constructor(
    private readonly context: CopyContext,
    tables: readonly Export[],
  ) {
    this.pipes = new Pipes(() => context.definition.copy_connections);
    this.queued = new Set(tables);
  }

  async copy<Result>(order: TableCopy<Result>): Promise<Result> {
    const { context } = this;
    const { table, task } = order;
    const { signal } = task.controller;
    const stalls = context.worker.copyStalls;
    for (let interruptions = 0; ;) {
      const outcome = await this.takeTurn(order, () => (interruptions = 0)).then(
        (result) => ({ result }),
        (error: unknown) => ({ error }),
      );
      if ("result" in outcome && outcome.result !== null) {
        stalls.forget(table.id);
        return outcome.result;
      }
      if ("error" in outcome) {
        const error: unknown = signal.aborted ? signal.reason : outcome.error;
        const isInterrupted = this.noteFailure(table, error);
        signal.throwIfAborted();
        if (error instanceof StartAgain) await dropCopies(context, [table], error.problem.message);
        const isWorthIt = table.record.copy !== null || error instanceof StartAgain || order.isWorthWaiting?.();
        if (!isInterrupted || !isWorthIt || ++interruptions > INTERRUPTIONS_MAX) throw error;
        await pause(backoffMs(RETRY, interruptions), signal);
      } else if (stalls.isOutrun(table.id)) this.noteStall(table, OUTRUN);
      await cleanUp(context, [table]);
    }
  }

  /** Gives whether it was an interruption. */
  private noteFailure(table: Export, error: unknown): boolean {
    const { worker } = this.context;
    const { problem, retry } = judgeError(error);
    if (error instanceof Stopped || retry !== "soon" || WAITS.includes(problem.code)) return false;
    table.obstacle = problem;
    this.noteStall(
      table,
      problem.code === "snapshot_expired" && worker.copyStalls.isOutrun(table.id) ? OUTRUN : problem,
    );
    // Its rows were on their way, and nothing of them was stored.
    if (table.progress.phase === "copy" && !table.record.copy && !BEFORE_ROWS.includes(problem.code)) {
      table.isSlowToCopy = true;
      const message = `The copy starts again. ${problem.message}`;
      worker.addEvent({ level: "warning", code: "copy_restarted", table: table.name, message });
    }
    return true;
  }

  private noteStall(table: Export, cause: Pick<Problem, "message">): void {
    const { worker } = this.context;
    const stall = worker.copyStalls.interrupted(table.id, cause, performance.now());
    if (stall) worker.addEvent({ level: "warning", code: stall.code, table: table.name, message: stall.message });
  }

  private async takeTurn<Result>(order: TableCopy<Result>, onHeadway: () => void): Promise<Result | null> {
    const { context, pipes } = this;
    const { table, task } = order;
    const controller = childController(task.controller.signal);
    const { signal } = controller;
    // Each pipe listens, and their number is bounded.
    setMaxListeners(0, signal);
    const advanced = (share?: number): void => {
      onHeadway();
      context.worker.copyStalls.advanced(table.id, share);
      [task.workingSinceMs, table.obstacle] = [performance.now(), null];
    };
    if (task.kind === "copy") task.workingSinceMs = null;
    this.queued.add(table);
    try {
      return await pipes.use(table.record.copy ? "resumed table" : "table", signal, async () => {
        const { shared, taken, kept } = this.snapshots.get(table) ?? (await this.openSnapshot(table, signal));
        this.queued.delete(table);
        await unlessAborted(taken, signal);
        const claims = await unlessAborted(this.readClaims(), signal);
        task.workingSinceMs ??= performance.now();
        const attempt = (loader: Connection): Promise<Result | null> =>
          order.attempt({ context, table, kept, shared, pipes, loader, controller, advanced }, claims);
        return context.connections.loaders.use(signal, attempt);
      });
    } finally {
      controller.abort(new Stopped());
      this.queued.delete(table);
      this.leaveSnapshot(table);
    }
  }

  private readClaims(): Promise<Claims> {
    return (this.claims ??= Claims.read(this.context, this.context.signal).catch((error: unknown) => {
      this.claims = null;
      throw error;
    }));
  }

  private leaveSnapshot(table: Export): void {
    this.snapshots.get(table)?.shared.doneReading(table);
    this.snapshots.delete(table);
    table.progress.capture = null;
  }

  private async openSnapshot(table: Export, signal: AbortSignal): Promise<Taking> {
    const { context } = this;
    const { copy } = table.record;
    if (copy) {
      const isExact = !copy.isWhole && table.copyProgress?.left.length === 0;
      if (isExact) context.worker.copyStalls.noteBacklog(table.id, await prepareToMend(context, table, copy, signal));
      return this.share([table], context.openSnapshot([table], { isExact }), copy);
    }
    const tables = [...this.queued].filter((one) => !one.record.copy && !this.snapshots.has(one));
    // The estimate may be out of date.
    const notesKeys = ({ isSlowToCopy, upstream }: Export): boolean =>
      isSlowToCopy || upstream.estimatedBytes >= pagedBytesMin(context.definition) / 2;
    return this.share(tables, context.openSnapshot(tables, { notesKeys }), null);
  }

  private share(tables: readonly Export[], shared: SharedSnapshot, kept: StoredCopy | null): Taking {
    // What an earlier snapshot had parked or noted for them is in this one.
    const littered = tables.filter(({ parkedBytes, hasScratch }) => parkedBytes > 0 || hasScratch);
    const take = async (): Promise<void> => {
      if (littered.length > 0) await cleanUp(this.context, littered);
      await shared.take();
    };
    const taking = { shared, taken: take(), kept };
    taking.taken.catch(() => undefined);
    for (const table of tables) this.snapshots.set(table, taking);
    shared.ending.addEventListener("abort", () => {
      for (const table of tables)
        if (this.queued.has(table) && this.snapshots.get(table) === taking) this.leaveSnapshot(table);
    });
    return taking;
  }
}
