import { discardParked } from "../../destination/progress/parking";
import { dropScratchTables } from "../../destination/scratch-tables";
import type { Lsn } from "../../domain/lsn";
import { DefiniteError } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { sameName, type QualifiedName } from "../../postgres/quote";
import { releasePlaceholders } from "../../schema/ddl/placeholder-parent";
import { Stopped } from "../common/errors";
import { childController } from "../common/waiting";
import type { Export, Task } from "../ledger/export";
import type { Session } from "../runtime/session";

export interface TaskWork {
  run(controller: AbortController): Promise<void>;
  /** Records what went wrong. Not called for a deliberate stop. */
  failed(error: unknown, workedMs: number): Promise<void> | void;
}

/** Gives free tables to a task, and frees them when it is over. An error that the task cannot record ends the session. */
export function startTask(
  session: Session,
  label: Pick<Task, "kind" | "jobId">,
  tables: readonly Export[],
  work: TaskWork,
): Task {
  const controller = childController(session.signal);
  const run = async (): Promise<void> => {
    const startedAtMs = performance.now();
    try {
      await work.run(controller);
    } catch (thrown) {
      const error: unknown = controller.signal.aborted ? controller.signal.reason : thrown;
      if (error instanceof DefiniteError) throw error;
      if (!session.signal.aborted && !(error instanceof Stopped))
        await work.failed(error, performance.now() - startedAtMs);
    }
  };
  const done = Promise.resolve()
    .then(run)
    .catch((error: unknown) => {
      session.fail(error);
    })
    .finally(() => {
      controller.abort(new Stopped());
      for (const table of tables)
        Object.assign(table, { task: null, phase: null, isCapturing: false, copyProgress: null });
      session.scheduling.wake();
      session.worker.reportSoon();
    });
  const task = { ...label, controller, done };
  for (const table of tables) table.task = task;
  return task;
}

/** Stops the tasks of these tables, sees them end, and runs `work` before any other can start. */
export async function withoutTasks(tables: readonly Export[], work: () => Promise<void>): Promise<void> {
  for (const table of tables) table.reservations++;
  try {
    const tasks = new Set(tables.flatMap(({ task }) => task ?? []));
    for (const { controller } of tasks) controller.abort(new Stopped());
    await Promise.all([...tasks].map(({ done }) => done));
    await work();
  } finally {
    for (const table of tables) table.reservations--;
  }
}

/** Gives the function that notes the freed bytes, to be called once the deletion has committed. */
export async function discardParkedOf(writer: Connection, tables: readonly Export[], below: Lsn): Promise<() => void> {
  const ids = tables.filter(({ parkedBytes }) => parkedBytes > 0).map(({ id }) => id);
  const freed = ids.length > 0 ? await discardParked(writer, ids, below) : new Map<string, number>();
  return () => {
    for (const table of tables) table.parkedBytes -= freed.get(table.id) ?? 0;
  };
}

/** Drops scratch tables, and the parked changes of tables that do not park: whatever those need later is still to come. */
export async function cleanUp(session: Session, tables: readonly Export[]): Promise<void> {
  await session.connections.loaders.use(session.signal, async (loader) => {
    const scratchIds = tables.filter(({ hasScratch }) => hasScratch).map(({ id }) => id);
    await dropScratchTables(loader, scratchIds);
    for (const table of tables) table.hasScratch = false;
    const unneeded = tables.filter(({ isParking }) => !isParking);
    (await discardParkedOf(loader, unneeded, session.ledger.position))();
  });
}

/** The destination keeps their rows. Gives those that stay for now, since a lock there keeps them from their parents. */
export async function removeExports(session: Session, tables: readonly Export[]): Promise<Export[]> {
  if (tables.length === 0) return [];
  const childOf = ({ record }: Export): QualifiedName => record.baseline?.definition ?? record.table;
  const locked: Export[] = [];
  await withoutTasks(tables, async () => {
    await cleanUp(session, tables);
    await session.connections.writers.use(session.signal, async (writer) => {
      await releasePlaceholders(writer, tables.map(childOf), (child) => {
        locked.push(...tables.filter((table) => sameName(childOf(table), child)));
      });
      const removed = tables.filter((table) => !locked.includes(table));
      if (removed.length > 0) await session.ledger.update(writer, () => ({ removed }));
    });
  });
  return locked;
}

/** Runs `work` as the task of free tables, and gives its outcome once they are free again. */
export async function runAsTask<Result>(
  session: Session,
  kind: Task["kind"],
  tables: readonly Export[],
  signal: AbortSignal,
  work: (controller: AbortController) => Promise<Result>,
): Promise<Result> {
  let outcome: Promise<Result> | undefined;
  const { done } = startTask(session, { kind }, tables, {
    run: async (controller) => {
      const stop = (): void => {
        controller.abort(signal.reason);
      };
      if (signal.aborted) stop();
      signal.addEventListener("abort", stop, { signal: controller.signal });
      outcome = work(controller);
      await outcome;
    },
    failed: () => undefined,
  });
  await done;
  return outcome ?? Promise.reject(new Stopped());
}
