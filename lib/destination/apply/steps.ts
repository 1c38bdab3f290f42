/**
 * Plans the statements for one table's changes, by one of three methods. Each either leaves the right rows or shows
 * that it has not, by a unique violation or an update that finds too few rows, and the next is then tried.
 *
 * `plain` writes the net effect, as one statement for each kind of change. `mending` writes the same effect so that
 * drift does no harm: a row in the way is overwritten and a missing one is inserted. `in_order` mends too, and takes the
 * changes as they happened, so every state on the way is one that the upstream had. All count the drift that they meet.
 */
import { ChangeList } from "../../pgoutput/change-list";
import type { Change, RowChange } from "../../pgoutput/messages";
import type { Rows } from "../../pgoutput/packed-rows";
import { columnsAsKey, unchangedColumns, type RowKey } from "../../pgoutput/tuple";
import type { Statement } from "../../postgres/pipeline";
import { compactKeyed, compactKeyless, insertedRow, lastOfEachNumber, stepOf, type RowUpdate } from "./compact";
import {
  deleteImages,
  deleteRows,
  emptyTable,
  insertMissingRows,
  insertRows,
  planOnce,
  reinsertRows,
  updateRows,
  type Overwrite,
} from "./statements";
import type { TablePlan } from "./table-plan";

export type Method = "plain" | "mending" | "in_order";

export interface Step {
  statements: Statement[];
  /** How many rows the statements find between them where nothing has drifted. Null if their counts say nothing. */
  expectedRows: number | null;
  /** Any other count means that the result is wrong, and the next method must be tried. */
  mustMatch?: boolean;
  /** It runs SQL that is not safe from the upstream's search path. Its counts say nothing. */
  staysPinned?: boolean;
}

const INDEX_FORCED_ROWS_MIN = 1000;

function uncounted(statement: Statement): Step {
  return { statements: [statement], expectedRows: null };
}

function counted(expectedRows: number, ...statements: Statement[]): Step {
  return { statements, expectedRows };
}

/** Given many keys, the planner would hash the whole table for each batch. Neighbours in an index are found far sooner. */
function byIndex({ keyIsEnforced }: TablePlan, rows: Rows, statement: Statement): Step {
  if (!keyIsEnforced || rows.length < INDEX_FORCED_ROWS_MIN) return counted(rows.length, statement);
  return counted(rows.length, { sql: "SET LOCAL enable_hashjoin = off" }, statement, { sql: "RESET enable_hashjoin" });
}

function insertSteps(plan: TablePlan, rows: Rows): Step[] {
  return rows.length > 0 ? [uncounted(insertRows(plan, rows))] : [];
}

function updateStep(plan: TablePlan, overwrite: Overwrite): Step {
  return { ...byIndex(plan, overwrite.rows, updateRows(plan, overwrite)), mustMatch: true };
}

function keylessSteps(plan: TablePlan, changes: Iterable<RowChange>): Step[] {
  const { deletes, inserts } = compactKeyless(changes);
  const deleted = deletes.reduce((sum, { count }) => sum + count, 0);
  return [...(deleted > 0 ? [counted(deleted, deleteImages(plan, deletes))] : []), ...insertSteps(plan, inserts)];
}

function overwriteOf(updates: readonly RowUpdate[]): Overwrite {
  const [first] = updates;
  return {
    rows: updates.map(({ row }) => row),
    movedFrom: first?.movesKey ? updates.map(({ stored }) => stored) : null,
    unchanged: first ? unchangedColumns(first.row) : [],
  };
}

/** Equal for updates that one statement can serve. */
function formOf({ row, movesKey }: RowUpdate): string {
  return (movesKey ? "moves" : "") + (row.hasUnchanged ? unchangedColumns(row).join() : "");
}

/** Then updates that keep their keys cannot get in each other's way. */
function onlyKeyIsUnique({ target, keyIsEnforced }: TablePlan): boolean {
  return target.uniquenessRuleCount <= Number(keyIsEnforced);
}

function setWiseSteps(
  plan: TablePlan,
  changes: Iterable<RowChange>,
  keyIndexes: number[],
  method: Method,
): Step[] | null {
  const effect = compactKeyed(changes, keyIndexes, onlyKeyIsUnique(plan));
  // Mending would take a row that is about to move for one in the way.
  const mayMoveKeys = plan.keyIsEnforced && method === "plain";
  if (!effect || (!mayMoveKeys && effect.updates.some(({ movesKey }) => movesKey))) return null;
  const groups = new Map<string, RowUpdate[]>();
  for (const update of effect.updates) {
    const group = groups.get(formOf(update));
    if (group) group.push(update);
    else groups.set(formOf(update), [update]);
  }
  const { deletes, inserts } = effect;
  const deleting = deletes.length > 0 ? [byIndex(plan, deletes, deleteRows(plan, deletes))] : [];
  const overwrites = [...groups.values()].map(overwriteOf);
  if (method === "mending")
    return [
      ...deleting,
      ...overwrites.flatMap((overwrite) => mendingSteps(plan, "update", overwrite)),
      ...(inserts.length > 0 ? mendingSteps(plan, "insert", { rows: inserts, movedFrom: null, unchanged: [] }) : []),
    ];
  return [...deleting, ...overwrites.map((overwrite) => updateStep(plan, overwrite)), ...insertSteps(plan, inserts)];
}

/** Neighbouring changes of one kind, on different rows, whose order among themselves cannot matter. */
interface Run {
  kind: RowChange["kind"];
  form: string;
  keys: Set<RowKey>;
  updates: RowUpdate[];
}

function splitIntoRuns(plan: TablePlan, changes: Iterable<RowChange>, keyIndexes: number[]): Run[] {
  const runs: Run[] = [];
  for (const change of changes) {
    const { found, left } = stepOf(change);
    const [stored, row] = [found ?? left, left ?? found];
    if (!stored || !row) continue;
    const key = columnsAsKey(stored, keyIndexes);
    const update = { stored, row, movesKey: stored !== row && key !== columnsAsKey(row, keyIndexes) };
    const form = formOf(update);
    const run = runs.at(-1);
    const commutes = change.kind !== "update" || (onlyKeyIsUnique(plan) && !update.movesKey);
    if (commutes && run?.kind === change.kind && run.form === form && !run.keys.has(key)) {
      run.keys.add(key);
      run.updates.push(update);
    } else {
      runs.push({ kind: change.kind, form, keys: new Set([key]), updates: [update] });
    }
  }
  return runs;
}

function mendingSteps(plan: TablePlan, kind: RowChange["kind"], overwrite: Overwrite): Step[] {
  const { rows, movedFrom, unchanged } = overwrite;
  if (kind === "delete") return [counted(rows.length, deleteRows(plan, rows))];
  const hasIdentity = plan.written.some(({ alwaysIdentity }) => alwaysIdentity);
  const overwrites = [updateRows(plan, overwrite), ...(hasIdentity ? [reinsertRows(plan, overwrite)] : [])];
  return [
    ...(movedFrom ? [counted(0, deleteRows(plan, rows, movedFrom))] : []),
    counted(kind === "insert" ? 0 : rows.length, ...overwrites),
    ...(unchanged.length === 0 ? [uncounted(insertMissingRows(plan, rows))] : []),
  ];
}

/** `voided` counts the changes up to the last truncation, and `onlyInserts` is about those after it. */
function survey(changes: Iterable<Change>): { voided: number; onlyInserts: boolean } {
  let [seen, voided, onlyInserts] = [0, 0, true];
  for (const { kind } of changes) {
    seen++;
    if (kind === "truncate") [voided, onlyInserts] = [seen, true];
    else onlyInserts &&= kind === "insert";
  }
  return { voided, onlyInserts };
}

/** The `plain` method for the commonest batches, only inserts or only updates by a number, which it plans several times faster. */
function uniformSteps(plan: TablePlan, changes: ChangeList): Step[] | null {
  const inserted = changes.plainRows("insert");
  if (inserted) return insertSteps(plan, inserted);
  const [key, ...others] = plan.key;
  const updated = key && others.length === 0 && onlyKeyIsUnique(plan) && changes.plainRows("update");
  const rows = updated && lastOfEachNumber(updated, key.index);
  return rows ? [updateStep(plan, { rows, movedFrom: null, unchanged: [] })] : null;
}

export function planSteps(plan: TablePlan, allChanges: Iterable<Change>, method: Method): Step[] {
  const uniform = method === "plain" && allChanges instanceof ChangeList && uniformSteps(plan, allChanges);
  if (uniform) return uniform;
  const { voided, onlyInserts } = survey(allChanges);
  const emptying =
    voided === 0 ? [] : [uncounted(planOnce(plan)), { ...uncounted(emptyTable(plan)), staysPinned: true }];
  const changes = (voided === 0 ? allChanges : [...allChanges].slice(voided)) as Iterable<RowChange>;
  const keyIndexes = plan.key.map(({ index }) => index);

  if ((method === "plain" || keyIndexes.length === 0) && onlyInserts)
    return [...emptying, ...insertSteps(plan, Array.from(changes, insertedRow))];
  if (keyIndexes.length === 0) return [...emptying, ...keylessSteps(plan, changes)];
  const setWise = method === "in_order" ? null : setWiseSteps(plan, changes, keyIndexes, method);
  return [
    ...emptying,
    ...(setWise ??
      splitIntoRuns(plan, changes, keyIndexes).flatMap(({ kind, updates }) =>
        mendingSteps(plan, kind, overwriteOf(updates)),
      )),
  ];
}
