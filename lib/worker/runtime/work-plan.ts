import type { Lsn } from "../../domain/lsn";
import type { Definition } from "../../domain/source/definition";
import { TABLES_PER_TRANSACTION } from "../../upstream/publishing/publications";
import type { Export } from "../ledger/export";
import { STEP_BYTES } from "../tasks/catch-up/catch-up";

/** What is to be done next for tables that have no task. */
export interface WorkPlan {
  load: Export[];
  refresh: Export[];
  /** Groups that catch up together, those that are not held first. */
  drain: Export[][];
  clean: Export[];
  /** The furthest snapshot that the stream has still to reach; 0 if there is none. */
  awaitedPosition: Lsn;
}

function drainGroups(tables: readonly Export[]): Export[][] {
  const groups = new Map<string, Export[]>();
  const held = tables.filter(({ record }) => record.status === "held");
  let small = 0;
  for (const table of tables.filter(({ record }) => record.status !== "held")) {
    const own = table.parkedBytes > STEP_BYTES ? `alone ${table.id}` : null;
    const key = table.catchUpGroup ?? own ?? `small ${Math.floor(small++ / TABLES_PER_TRANSACTION)}`;
    const group = groups.get(key);
    if (group) group.push(table);
    else groups.set(key, [table]);
  }
  return [...groups.values(), ...held.sort((a, b) => a.drainRetry.atMs - b.drainRetry.atMs).map((table) => [table])];
}

/** Then the stream cannot first pass the commit that failed. */
function streamWaitsFor(table: Export, definition: Definition): boolean {
  return definition.on_table_trouble === "halt" || table.haltedBy !== null;
}

export function planWork(
  free: readonly Export[],
  definition: Definition,
  streamPosition: Lsn,
  nowMs: number,
): WorkPlan {
  const plan: WorkPlan = { load: [], refresh: [], drain: [], clean: [], awaitedPosition: 0n };
  const behind: Export[] = [];
  for (const table of free) {
    const { baseline, needsRefresh, offset } = table.record;
    const isDue = table.copyRetry.atMs <= nowMs;
    const hasLeftovers = table.hasScratch || (table.parkedBytes > 0 && !table.isParking);

    if (hasLeftovers && table.cleanRetry.atMs <= nowMs) plan.clean.push(table);
    else if (table.isReshaping || table.goneAt !== null) continue;
    else if (isDue && table.isDueForRefresh(definition)) plan.refresh.push(table);
    else if (isDue && baseline === null && !needsRefresh) plan.load.push(table);
    else if (!table.isBehind || offset === null) continue;
    else if (offset > streamPosition)
      plan.awaitedPosition = offset > plan.awaitedPosition ? offset : plan.awaitedPosition;
    else if (table.failedAtCommit >= streamPosition && !streamWaitsFor(table, definition)) continue;
    else if (table.drainRetry.atMs <= nowMs) behind.push(table);
  }
  return { ...plan, refresh: plan.refresh.slice(0, TABLES_PER_TRANSACTION), drain: drainGroups(behind) };
}
