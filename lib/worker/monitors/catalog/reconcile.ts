import type { Assignment } from "../../../domain/source/assignment";
import { tableExcluder } from "../../../domain/source/exclusion";
import { chooseTables, type ChosenTable, type SelectableTable } from "../../../domain/source/selection";
import type { ExportRecord } from "../../../export/record";
import type { TableSummary } from "../../../schema/read/types";

type Known = Pick<ExportRecord, "relationOid" | "chosenAs" | "choiceRevision"> & { isDropped: boolean };

export interface Reconciliation<Record> {
  added: ChosenTable<TableSummary>[];
  /** No longer wanted, or wanted anew. */
  removed: Record[];
  /** Wanted, but no longer in the upstream. */
  gone: Record[];
}

/** Not by an addition that was for another table, whose name or parent this one has got since. */
function isAddedAnew(
  { relationOid, chosenAs, choiceRevision, isDropped }: Known,
  { revision, addedOids }: Pick<ChosenTable<unknown>, "revision" | "addedOids">,
  choices: Assignment["tableChoices"],
): boolean {
  // A lower revision only means that the choices were tidied.
  if (revision <= choiceRevision) return false;
  if (addedOids && !isDropped) return addedOids.includes(relationOid);
  return [chosenAs, ...chosenAs.ancestors].some(({ sqlName }) => choices[sqlName]?.revision === revision);
}

/** Compares the exports that exist with the tables that are wanted. `canExport` says which the stream can carry. */
export function reconcile<Record extends Known>(
  records: readonly Record[],
  tables: readonly TableSummary[],
  canExport: (table: TableSummary) => boolean,
  { definition, tableChoices }: Pick<Assignment, "definition" | "tableChoices">,
): Reconciliation<Record> {
  const present = new Map(tables.map((table) => [table.oid, table]));
  const tableOf = (record: Record): TableSummary | undefined =>
    record.isDropped ? undefined : present.get(record.relationOid);
  // An export answers to the names that it was chosen under, as well as to its present ones.
  const named = records.map((record): SelectableTable & { record: Record } => {
    const { sqlName, schema, ancestors } = tableOf(record) ?? record.chosenAs;
    // A removed table that has since taken one of those names says nothing about this one.
    const former = [record.chosenAs, ...record.chosenAs.ancestors].filter(
      (name) => !tableChoices[name.sqlName]?.isRenamed,
    );
    return { record, sqlName, schema, ancestors: [...ancestors, ...former] };
  });
  const isExcluded = tableExcluder(definition.exclude);
  const staying = new Set(
    chooseTables(named, { ...definition, exclude: [] }, tableChoices)
      // A pattern goes by the present name alone: a table is often made under a temporary one.
      .filter(({ table: { record } }) => !isExcluded(tableOf(record) ?? record.chosenAs))
      .filter(({ table: { record }, ...choice }) => !isAddedAnew(record, choice, tableChoices))
      .map(({ table }) => table.record),
  );
  const exported = new Set([...staying].map((record) => tableOf(record)));
  const candidates = tables.filter((table) => !exported.has(table) && canExport(table));
  return {
    added: chooseTables(candidates, definition, tableChoices),
    removed: records.filter((record) => !staying.has(record)),
    gone: [...staying].filter((record) => !record.isDropped && !tableOf(record)),
  };
}
