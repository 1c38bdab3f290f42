/** What is to be done next follows from the tables' states, so nothing is queued. No I/O. */
import type { Lsn } from "../../../domain/lsn";
import { byTableName } from "../../../domain/views/table-order";
import { planOf } from "../../../export/states";
import { isChangingSchema, isDueForRefresh } from "../../../export/status";
import { TABLES_PER_TRANSACTION } from "../../../upstream/publishing/publications";
import type { Export, TaskKind } from "../../ledger/export";
import { STEP_BYTES } from "../../ledger/replay";
import { dueToLeavePlace } from "../../ledger/successors";
import { groupRelatives } from "../../tasks/schema-change/relatives";

export interface Situation {
  streamPosition: Lsn;
  nowMs: number;
  /** The stream waits for a held table. */
  halts: boolean;
  retryAtMs(table: Export, kind: TaskKind): number;
  /** A user's refresh is about to take them. */
  awaited: ReadonlySet<Export>;
  /** The names of those that a user's open refresh is for. */
  asked: ReadonlySet<string>;
}

export interface WorkPlan {
  clean: Export[];
  /** Tables with a stored copy that nothing will go on with. */
  abandon: Export[];
  retire: Export[];
  copy: Export[];
  refresh: Export[];
  /** Groups of relatives. */
  schemaChanges: Export[][];
  /** Groups that join the stream together, those that are not held first. */
  catchUps: Export[][];
  /** Tables whose task is in the way of what they need now. */
  stop: Export[];
  /** The furthest position that a table waits for the stream to reach; 0 if there is none. */
  awaitedPosition: Lsn;
}

type Need = Extract<TaskKind, "retire" | "copy" | "refresh" | "schema_change" | "catch_up">;

/** What a table needs, and where the stream must have got before that can begin. */
function needOf({ record, refusal }: Export, halts: boolean): { need: Need; after: Lsn } | null {
  const { state } = record;
  if (isDueForRefresh(record)) return { need: "refresh", after: 0n };
  switch (state.name) {
    case "pending":
    case "failed":
      return { need: "copy", after: 0n };
    case "changing_schema":
      return { need: "schema_change", after: 0n };
    case "dropping":
      return { need: "retire", after: state.gap ? 0n : state.goneAt };
    case "catching_up":
    case "held": {
      // A stream that waits for the table cannot first pass the commit that failed.
      const pastRefusal = halts || refusal.haltedBy ? 0n : refusal.atCommit + 1n;
      return { need: "catch_up", after: state.offset > pastRefusal ? state.offset : pastRefusal };
    }
    default:
      return null;
  }
}

function catchUpGroups(tables: readonly Export[], situation: Situation): Export[][] {
  const groups = new Map<string, Export[]>();
  const held: Export[] = [];
  let small = 0;
  for (const table of tables) {
    if (table.state.name !== "catching_up") {
      held.push(table);
      continue;
    }
    const own = table.parkedBytes > STEP_BYTES ? `alone ${table.id}` : null;
    const key = table.state.group ?? own ?? `small ${Math.floor(small++ / TABLES_PER_TRANSACTION)}`;
    const group = groups.get(key);
    if (group) group.push(table);
    else groups.set(key, [table]);
  }
  held.sort((a, b) => situation.retryAtMs(a, "catch_up") - situation.retryAtMs(b, "catch_up"));
  return [...groups.values(), ...held.map((table) => [table])];
}

/** Relatives that have an approved plan go together or not at all, since its statements are for all of them. */
function refreshBatch(due: readonly Export[], all: readonly Export[]): Export[] {
  const isPlanned = ({ state, record }: Export): boolean => planOf(state) !== null && isDueForRefresh(record);
  const dueSet = new Set(due);
  const planned = (due.some(isPlanned) ? groupRelatives(all) : [])
    .map((group) => group.filter(isPlanned))
    .filter((group) => group.every((table) => dueSet.has(table)));
  const batch: Export[] = [];
  for (const group of [...planned, ...due.filter((table) => !isPlanned(table)).map((table) => [table])])
    if (batch.length < TABLES_PER_TRANSACTION) batch.push(...group);
  return batch.sort((a, b) => byTableName({ table: a.name }, { table: b.name }));
}

export function planWork(tables: readonly Export[], situation: Situation): WorkPlan {
  const { streamPosition, nowMs, halts, awaited, asked } = situation;
  const isDue = (table: Export, kind: TaskKind): boolean => situation.retryAtMs(table, kind) <= nowMs;
  const due: Record<Need, Export[]> = { retire: [], copy: [], refresh: [], schema_change: [], catch_up: [] };
  const [clean, stop]: [Set<Export>, Export[]] = [new Set(), []];
  const abandon = new Set<Export>();
  const isFree = (table: Export): boolean =>
    table.isFree && !awaited.has(table) && !clean.has(table) && !abandon.has(table);
  let awaitedPosition = 0n;

  for (const table of tables) {
    const next = needOf(table, halts);
    const { copy } = table.record;
    const isAbandoned = copy !== null && next?.need !== "copy" && next?.need !== "refresh" && !asked.has(table.name);
    const hasLeftovers = (table.hasScratch && !copy) || (table.parkedBytes > 0 && !table.isParking);
    if ((isAbandoned || hasLeftovers) && isFree(table) && isDue(table, "clean"))
      (isAbandoned ? abandon : clean).add(table);
    if (!next || (!isFree(table) && next.need !== "retire")) continue;
    if (next.after > streamPosition) awaitedPosition = next.after > awaitedPosition ? next.after : awaitedPosition;
    else if (!isDue(table, next.need)) continue;
    else if (isFree(table)) due[next.need].push(table);
    else if (table.task && table.task.kind !== "retire" && table.task.kind !== "clean") stop.push(table);
  }

  due.retire.push(...dueToLeavePlace(tables).filter((table) => isFree(table) && isDue(table, "retire")));
  const changing = new Set(due.schema_change);
  const schemaChanges = (changing.size > 0 ? groupRelatives(tables) : [])
    .map((group) => group.filter(({ record }) => isChangingSchema(record)))
    .filter((group) => group.every(isFree) && group.some((table) => changing.has(table)));
  return {
    clean: [...clean],
    abandon: [...abandon],
    retire: due.retire.slice(0, TABLES_PER_TRANSACTION),
    copy: due.copy,
    refresh: refreshBatch(due.refresh, tables),
    schemaChanges,
    catchUps: catchUpGroups(due.catch_up, situation),
    stop,
    awaitedPosition,
  };
}
