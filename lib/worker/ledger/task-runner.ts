import { backoffMs, type Backoff } from "../../domain/backoff";
import { DefiniteError } from "../../domain/problem";
import { Stopped } from "../common/errors";
import { childController } from "../common/waiting";
import { noProgress, type Export, type Task, type TaskKind } from "./export";

export interface TaskWork {
  run(task: Task): Promise<void>;
  /** Records what went wrong. Not called for a deliberate stop. */
  failed(error: unknown, workedMs: number): Promise<void> | void;
}

interface TaskOwner {
  /** The session's. */
  signal: AbortSignal;
  /** Ends the session. */
  fail(error: unknown): void;
  taskEnded(): void;
}

export class Retry {
  atMs = 0;
  /** In a row. */
  failures = 0;
  /** Of those, the last ones that were bugs. */
  bugs = 0;

  /** `notSoonerMs` keeps an attempt that was costly from being repeated at once. */
  later(backoff: Backoff, notSoonerMs = 0): void {
    this.atMs = performance.now() + Math.max(backoffMs(backoff, ++this.failures), notSoonerMs);
  }
}

/** Gives tables to one task at a time, and knows when each kind of task may be tried again. */
export class TaskRunner {
  private readonly endings = new WeakMap<Task, Promise<void>>();
  /** Kinds back off apart, so that one that keeps failing does not keep the table from another. */
  private readonly retries = new WeakMap<Export, Map<TaskKind, Retry>>();

  constructor(private readonly owner: TaskOwner) {}

  /** Gives free tables to a task, and frees them when it is over. An error that it cannot record ends the session. */
  start(kind: TaskKind, tables: readonly Export[], work: TaskWork, job: Task["job"] = null): Promise<void> {
    const { owner } = this;
    const controller = childController(owner.signal);
    const task: Task = { kind, job, controller, workingSinceMs: performance.now() };
    const run = async (): Promise<void> => {
      try {
        await work.run(task);
      } catch (thrown) {
        const error: unknown = controller.signal.aborted ? controller.signal.reason : thrown;
        if (error instanceof DefiniteError) throw error;
        if (!owner.signal.aborted && !(error instanceof Stopped))
          await work.failed(error, task.workingSinceMs === null ? 0 : performance.now() - task.workingSinceMs);
      }
    };
    const ending = Promise.resolve()
      .then(run)
      .catch((error: unknown) => {
        owner.fail(error);
      })
      .finally(() => {
        controller.abort(new Stopped());
        for (const table of tables) [table.task, table.progress] = [null, noProgress()];
        owner.taskEnded();
      });
    this.endings.set(task, ending);
    for (const table of tables) table.task = task;
    return ending;
  }

  /** Runs `work` as the task of free tables, and gives its outcome once they are free again. */
  async run<Result>(
    kind: TaskKind,
    tables: readonly Export[],
    signal: AbortSignal,
    work: (task: Task) => Promise<Result>,
  ): Promise<Result> {
    let outcome: Promise<Result> | undefined;
    await this.start(kind, tables, {
      run: async (task) => {
        const stop = (): void => {
          task.controller.abort(signal.reason);
        };
        if (signal.aborted) stop();
        signal.addEventListener("abort", stop, { signal: task.controller.signal });
        outcome = work(task);
        await outcome;
      },
      failed: () => undefined,
    });
    return outcome ?? Promise.reject(new Stopped());
  }

  /** Stops the tasks of these tables, sees them end, and runs `work` before any other can start. */
  async preempt(tables: readonly Export[], work: () => Promise<void>): Promise<void> {
    for (const table of tables) table.reservations++;
    try {
      stopTasks(tables);
      await Promise.all(tables.flatMap(({ task }) => (task && this.endings.get(task)) ?? []));
      await work();
    } finally {
      for (const table of tables) table.reservations--;
    }
  }

  retryOf(table: Export, kind: TaskKind): Retry {
    const retries = this.retries.get(table) ?? new Map<TaskKind, Retry>();
    const retry = retries.get(kind) ?? new Retry();
    this.retries.set(table, retries.set(kind, retry));
    return retry;
  }

  retryAtMs(table: Export, kind: TaskKind): number {
    return this.retries.get(table)?.get(kind)?.atMs ?? 0;
  }

  /** Without a kind, of all. */
  forgetFailures(table: Export, kind?: TaskKind): void {
    if (kind) this.retries.get(table)?.delete(kind);
    else this.retries.delete(table);
  }
}

export function stopTasks(tables: Iterable<Export>, reason: Error = new Stopped()): void {
  for (const { task } of tables) task?.controller.abort(reason);
}
