/** Groups a plan's actions into transactions, and shares thousands of foreign keys between two connections. */
import type { Action } from "./plan-types";

export type Batch = readonly Action[];

/** Each of these may be run twice, since a second try finds a duplicate or changes nothing. */
const BATCHED = ["TRIGGER", "FK CONSTRAINT", "ROW SECURITY", "ACL", "COMMENT"];
const BATCH_ACTIONS_MAX = 50;
/** Fewer take less time than a connection does. */
const SHARED_KEYS_MIN = 200;
const HANDED_BACK_MAX = 3;

/** Runs of those that are many and quick, and each other action alone. */
export function batchesOf(actions: readonly Action[]): Batch[] {
  const isQuick = ({ kind, object }: Action): boolean => kind === "install" && BATCHED.includes(object.type);
  const batches: Action[][] = [];
  for (const action of actions) {
    const last = batches.at(-1);
    if (last?.[0] && last.length < BATCH_ACTIONS_MAX && isQuick(last[0]) && isQuick(action)) last.push(action);
    else batches.push([action]);
  }
  return batches;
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
  const stretches: Batch[][] = [];
  for (const batch of batches) {
    const last = stretches.at(-1);
    if (last?.[0] && mayBePassed(last[0]) && mayBePassed(batch)) last.push(batch);
    else stretches.push([batch]);
  }
  return stretches;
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
