import { TableError } from "../../domain/problem";
import { mapKey, type Mapping } from "../../export/mapping";
import type { Relation } from "../../pgoutput/messages";
import type { TargetColumn, TargetTable } from "../../schema/read/types";

export interface PlannedColumn extends TargetColumn {
  /** Its place in the stream's rows. */
  index: number;
  /** The equality of an index that covers it, if one does. */
  equals: string | undefined;
}

/** How a table's stream maps onto a destination table. */
export interface TablePlan {
  target: TargetTable;
  /** The columns that take the stream's values. */
  written: PlannedColumn[];
  /** In the stream's order. Empty where rows are told apart only by all their values. */
  key: PlannedColumn[];
  /** The destination enforces the key, so a wrong order of writes fails and cannot hit the wrong row. */
  keyIsEnforced: boolean;
}

/** `upstreamKey` serves where the stream flags no key: under identity FULL, and for a table that only takes inserts. */
export function planTable(
  relation: Relation,
  target: TargetTable,
  mapping: Mapping,
  upstreamKey: readonly string[],
): TablePlan {
  const indexed = [...target.uniqueKeys.flat(), ...target.indexedColumns];
  const columns = relation.columns.flatMap((streamed, index): PlannedColumn | [] => {
    const name = mapping.columns.get(streamed.name);
    if (name === undefined) return [];
    const column = target.columns.find((candidate) => candidate.name === name);
    if (!column)
      throw new TableError({
        code: "destination_misfit",
        message: `The destination table has no column ${name}.`,
        hint: "Add the column there again; the table then catches up by itself.",
      });
    return { ...column, index, equals: indexed.find((candidate) => candidate.name === name)?.equals };
  });

  const flagged = relation.identityFull ? [] : relation.columns.filter(({ isKey }) => isKey).map(({ name }) => name);
  const keyNames = mapKey(mapping, flagged.length > 0 ? flagged : upstreamKey);
  const present = columns.filter(({ name }) => keyNames.includes(name));
  const key = present.length === keyNames.length ? present : [];
  return {
    target,
    written: columns.filter(({ generated }) => !generated),
    key,
    keyIsEnforced: target.uniqueKeys.some((unique) => unique.every(({ name }) => keyNames.includes(name))),
  };
}
