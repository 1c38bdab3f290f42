import type { Definition, ExistingRows } from "./definition";

/** What a request to add or remove said about one table, or about a partitioned table and so about its leaves. */
export interface TableChoice {
  chosen: boolean;
  /** Rises with each request of the source, so that a table removed and added again is told from one that stayed. */
  revision: number;
  existingRows?: ExistingRows;
}

/** By canonical table name. These override the definition's `tables`; the newest that applies wins. */
export type TableChoices = Record<string, TableChoice>;

export interface SelectableTable {
  sqlName: string;
  schema: string;
  /** The partitioned tables above it, nearest first. Inheritance parents are not among them. */
  ancestors: readonly { sqlName: string; schema: string }[];
}

export interface ChosenTable<Table> {
  table: Table;
  revision: number;
  existingRows: ExistingRows;
}

/** Picks the tables that a source replicates. `{schemas}` holds plain schema names, not quoted ones. */
export function chooseTables<Table extends SelectableTable>(
  candidates: readonly Table[],
  definition: Pick<Definition, "tables" | "existing_rows">,
  choices: TableChoices,
): ChosenTable<Table>[] {
  const { tables } = definition;
  const listed = new Set(Array.isArray(tables) ? tables : []);
  const schemas = new Set(tables !== "all" && "schemas" in tables ? tables.schemas : []);

  return candidates.flatMap((table) => {
    const lineage = [table, ...table.ancestors];
    const newest = lineage.flatMap(({ sqlName }) => choices[sqlName] ?? []).sort((a, b) => b.revision - a.revision)[0];
    const chosen =
      newest?.chosen ??
      (tables === "all" || lineage.some(({ sqlName, schema }) => listed.has(sqlName) || schemas.has(schema)));
    if (!chosen) return [];
    return { table, revision: newest?.revision ?? 0, existingRows: newest?.existingRows ?? definition.existing_rows };
  });
}
