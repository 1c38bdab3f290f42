/** Groups a plan's actions into transactions, and shares thousands of foreign keys between two connections. */
import { chunksOf } from "../../domain/chunks";
import type { Action } from "./plan-types";

export type Batch = readonly Action[];

/** Each of these may be run twice, since a second try finds a duplicate or changes nothing. */
const BATCHED = ["TRIGGER", "FK CONSTRAINT", "ROW SECURITY", "ACL", "COMMENT"];
const BATCH_ACTIONS_MAX = 50;
/** Fewer take less time than a connection does. */
const SHARED_KEYS_MIN = 200;
const HANDED_BACK_MAX = 3;

/** Neighbours that may join stay together, and each other item is alone. */
function runsOf<Item>(items: readonly Item[], mayJoin: (item: Item) => boolean): Item[][] {
  const runs: Item[][] = [];
  for (const item of items) {
    const last = runs.at(-1);
    if (last?.[0] && mayJoin(last[0]) && mayJoin(item)) last.push(item);
    else runs.push([item]);
  }
  return runs;
}

/** Runs of those that are many and quick, and each other action alone. */
export function batchesOf(actions: readonly Action[]): Batch[] {
  const isQuick = ({ kind, object }: Action): boolean => kind === "install" && BATCHED.includes(object.type);
  return runsOf(actions, isQuick).flatMap((run) => chunksOf(run, BATCH_ACTIONS_MAX));
}

/** A partitioned table's key must come after those of its partitions. */
function isPlainKey({ kind, object }: Action): boolean {
  return kind === "install" && object.foreignKey?.leaves === null;
}

export function isWorthSharing(actions: readonly Action[]): boolean {
  return actions.filter(isPlainKey).length >= SHARED_KEYS_MIN;
}

/** Within a stretch, a batch of plain keys may run before any other. */
function stretchesOf(batches: readonly Batch[]): Batch[][] {
  const mayBePassed = (batch: Batch): boolean =>
    batch.every((action) => isPlainKey(action) || (action.kind === "install" && action.object.type === "TRIGGER"));
  return runsOf(batches, mayBePassed);
}

/** Takes batches from the queue's end. Gives those that it could not run. */
async function assist(queue: Batch[], tryAside: (batch: Batch) => Promise<boolean>): Promise<Batch[]> {
  const handedBack: Batch[] = [];
  for (let batch = queue.at(-1); batch?.every(isPlainKey); batch = queue.at(-1)) {
    queue.pop();
    if (!(await tryAside(batch).catch(() => false)) && handedBack.unshift(batch) === HANDED_BACK_MAX) break;
  }
  return handedBack;
}

export interface Runners {
  /** Gets each batch that `tryAside` has not run for certain, so only its failures count. */
  run: (batch: Batch) => Promise<void>;
  tryAside?: ((batch: Batch) => Promise<boolean>) | undefined;
  /** Other work of the first connection, which only plain keys may pass. */
  first?: (() => Promise<void>) | undefined;
}

export async function runBatches(actions: readonly Action[], { run, tryAside, first }: Runners): Promise<void> {
  const [head = [], ...rest] = stretchesOf(batchesOf(actions));
  for (const queue of [head, ...rest]) {
    const assisting = tryAside && isWorthSharing(queue.flat()) ? assist(queue, tryAside) : Promise.resolve([]);
    try {
      if (queue === head) await first?.();
      for (let batch = queue.shift(); batch; batch = queue.shift()) await run(batch);
    } finally {
      queue.length = 0;
      await assisting;
    }
    for (const batch of await assisting) await run(batch);
  }
}
