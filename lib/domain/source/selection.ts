import type { Definition, ExistingRows } from "./definition";
import { tableExcluder } from "./exclusion";

/** What a request to add or remove said about one table, or about a partitioned table and so about its leaves. */
export interface TableChoice {
  chosen: boolean;
  /** Rises with each request of the source, so that a table removed and added again is told from one that stayed. */
  revision: number;
  existingRows?: ExistingRows;
  /** Of an addition: the upstream tables that it was for, where known. Others may come to have the name. */
  addedOids?: number[];
  /** Of a removal: the upstream table that had the name when it was last seen. */
  oid?: number;
  /** Of a removal: it is here only because that table has taken the name. */
  isRenamed?: true;
  /** A recovery has found the table's rows in the destination, and no record of it. */
  recovered?: { keepsRows: boolean; savesRows: boolean };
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
  recovered?: TableChoice["recovered"];
  addedOids?: number[];
}

/**
 * The choices under the tables' present names. A removed table takes its removal along when it is renamed. The name that
 * the user gave stays removed too, since a table that replaces another usually holds the same data.
 */
export function followRenames(
  choices: TableChoices,
  tables: readonly { oid: number; sqlName: string }[],
): TableChoices {
  const removals = Object.entries(choices).filter(([, { chosen }]) => !chosen);
  if (removals.length === 0) return choices;
  const names = new Map(tables.map(({ oid, sqlName }) => [oid, sqlName]));
  const oids = new Map(tables.map(({ oid, sqlName }) => [sqlName, oid]));
  const next = new Map(Object.entries(choices));
  for (const [name, { revision, isRenamed }] of removals) {
    const oid = oids.get(name);
    if (isRenamed) next.delete(name);
    else next.set(name, { chosen: false, revision, ...(oid !== undefined && { oid }) });
  }
  for (const [name, { revision, oid, isRenamed }] of removals) {
    // Without an OID, as in another database, the name is all there is to go by.
    const present = oid === undefined ? name : names.get(oid);
    if (present === undefined || (present === name && !isRenamed) || next.get(present)?.chosen === false) continue;
    next.set(present, { chosen: false, revision, oid: oid ?? oids.get(name), isRenamed: true });
  }
  return Object.fromEntries(next);
}

/** Picks the tables that a source replicates. `{schemas}` holds plain schema names, not quoted ones. */
export function chooseTables<Table extends SelectableTable>(
  candidates: readonly Table[],
  definition: Pick<Definition, "tables" | "existing_rows"> & Partial<Pick<Definition, "exclude">>,
  choices: TableChoices,
): ChosenTable<Table>[] {
  const { tables, exclude = [] } = definition;
  const isExcluded = tableExcluder(exclude);
  const listed = new Set(Array.isArray(tables) ? tables : []);
  const schemas = new Set(tables !== "all" && "schemas" in tables ? tables.schemas : []);

  return candidates.flatMap((table) => {
    const lineage = [table, ...table.ancestors];
    const newest = lineage.flatMap(({ sqlName }) => choices[sqlName] ?? []).sort((a, b) => b.revision - a.revision)[0];
    const chosen =
      newest?.chosen ??
      (tables === "all" || lineage.some(({ sqlName, schema }) => listed.has(sqlName) || schemas.has(schema)));
    if (!chosen || isExcluded(table)) return [];
    const { revision = 0, existingRows = definition.existing_rows, recovered, addedOids } = newest ?? {};
    return { table, revision, existingRows, ...(recovered && { recovered }), ...(addedOids && { addedOids }) };
  });
}
