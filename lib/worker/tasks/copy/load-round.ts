import { judgeTableError } from "../../common/errors";
import { unlessAborted } from "../../common/waiting";
import type { Export } from "../../ledger/export";
import { holdTables } from "../../ledger/hold-tables";
import type { Session } from "../../runtime/session";
import { SharedSnapshot } from "../../snapshot/shared-snapshot";
import { startTask } from "../tasks";
import { Claims } from "./claims";
import { loadTable } from "./load-table";

export const PASSING_RETRY = { firstMs: 250, longestMs: 10_000 };
export const FAILED_RETRY = { firstMs: 1000, longestMs: 30_000 };
/** A copy that fails late has cost the upstream much, so copies that keep failing take at most a fifth of the time. */
export const REST_TO_WORK_RATIO = 4;

export const PASSING_REST_MS_MAX = 60_000;

async function recordFailure(session: Session, table: Export, error: unknown, workedMs: number): Promise<void> {
  const { problem, isPassing } = judgeTableError(error);
  if (isPassing) {
    table.copyRetry.later(PASSING_RETRY, Math.min(workedMs, PASSING_REST_MS_MAX));
    table.obstacle = problem;
    return;
  }
  table.copyRetry.later(FAILED_RETRY, workedMs * REST_TO_WORK_RATIO);
  table.obstacle = null;
  await holdTables(session, [table], problem);
}

/** Copies tables from one snapshot, the largest first. Each is a task of its own, which ends or fails alone. */
export async function runLoadRound(session: Session, tables: readonly Export[]): Promise<void> {
  const shared = new SharedSnapshot(session, tables);
  const ready = shared.take().then(() => Claims.read(session, session.signal));

  const tasks = tables
    .toSorted((a, b) => b.estimatedBytes - a.estimatedBytes)
    .map((table) => {
      let startedAtMs: number | null = null;
      return startTask(session, { kind: "load" }, [table], {
        run: async (copy) => {
          try {
            const claims = await unlessAborted(ready, copy.signal);
            await shared.inTurn(copy.signal, async () => {
              startedAtMs = performance.now();
              await session.connections.loaders.use(copy.signal, (loader) =>
                loadTable({ shared, claims, table, loader, copy }),
              );
            });
            if (!table.wantsMerge) table.copyRetry.reset();
          } finally {
            shared.doneReading(table);
          }
        },
        failed: (error) => recordFailure(session, table, error, performance.now() - (startedAtMs ?? performance.now())),
      });
    });
  await Promise.allSettled([ready, ...tasks.map(({ done }) => done)]);
}
