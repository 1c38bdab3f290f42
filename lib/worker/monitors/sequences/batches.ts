import { chunksOf } from "../../../domain/chunks";
import { databaseErrorOf } from "../../../postgres/sqlstate";
import { judgeError } from "../../common/errors";

/** Each sequence of a batch is locked, and a server has room for only some thousands of locks. */
const BATCH_SIZE = 500;

export function batchesOf<Item>(items: readonly Item[]): Item[][] {
  return chunksOf(items, BATCH_SIZE);
}

/**
 * Works on items a batch at a time, and halves a batch that the server refuses until the culprits stand alone.
 * `suspects` stand alone from the start. Gives the errors of those that failed.
 */
export async function inBatches<Item>(
  items: readonly Item[],
  isSuspect: (item: Item) => boolean,
  work: (batch: readonly Item[]) => Promise<void>,
): Promise<Map<Item, unknown>> {
  const failures = new Map<Item, unknown>();
  const attempt = async (batch: readonly Item[]): Promise<void> => {
    try {
      await work(batch);
    } catch (error) {
      if (!databaseErrorOf(error) || judgeError(error).isServerWide) throw error;
      if (batch.length === 1) for (const item of batch) failures.set(item, error);
      else for (const half of [batch.slice(0, batch.length >> 1), batch.slice(batch.length >> 1)]) await attempt(half);
    }
  };
  for (const batch of batchesOf(items.filter((item) => !isSuspect(item)))) await attempt(batch);
  for (const item of items.filter(isSuspect)) await attempt([item]);
  return failures;
}
