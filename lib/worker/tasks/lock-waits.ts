import type { Connection } from "../../postgres/connection";
import { judgeError } from "../common/errors";
import type { Export } from "../ledger/export";

const WAIT_MS_MAX = 600_000;

/** Runs `step` again for as long as it only fails to get a lock, so that a long copy is not lost to one. */
export async function retryOnLocks<Result>(
  tables: readonly Export[],
  step: () => Promise<Result>,
  between: () => Promise<unknown>,
): Promise<Result> {
  for (let deadlineMs = Infinity; ;) {
    try {
      const result = await step();
      for (const table of tables) table.obstacle = null;
      return result;
    } catch (error) {
      const { problem, retry, isServerWide } = judgeError(error);
      deadlineMs = Math.min(deadlineMs, performance.now() + WAIT_MS_MAX);
      if (retry !== "soon" || isServerWide || performance.now() > deadlineMs) throw error;
      for (const table of tables) table.obstacle = problem;
      await between();
    }
  }
}

/** For a step of an open transaction. Each wait is short and then lets go, since others queue behind a session that waits. */
export async function outlastLocks<Result>(
  connection: Connection,
  tables: readonly Export[],
  step: () => Promise<Result>,
): Promise<Result> {
  await connection.execute("SAVEPOINT step");
  return retryOnLocks(tables, step, () => connection.execute("ROLLBACK TO step"));
}
