/** Which tables the fixes bring into the source, so that what those need is found in the same run. */
import type { Definition } from "../../domain/source/definition";
import { chooseTables } from "../../domain/source/selection";
import type { Connection } from "../../postgres/connection";
import { supports } from "../../postgres/features";
import { readIdentityLimits } from "../../schema/read/identity-limits";
import type { TableSummary } from "../../schema/read/types";
import { lineageOf, type UpstreamTables } from "../tables/upstream-tables";
import type { PublicationChange } from "./identities";

export interface Outlook {
  /** Chosen, and kept out by being unlogged. */
  unlogged: TableSummary[];
  /** Named, and to be added to the user's publication. */
  unpublished: TableSummary[];
  /** Named, but published under the name of a partitioned table. */
  hidden: TableSummary[];
  /** No exports now, but they will be once they are logged and published. */
  arriving: TableSummary[];
  /** Null where Tidemark makes its own publications. */
  change: PublicationChange | null;
}

export async function readOutlook(
  connection: Connection,
  catalog: UpstreamTables,
  request: Pick<Definition, "tables" | "publication" | "existing_rows" | "exclude">,
): Promise<Outlook> {
  const chosenOf = (tables: readonly TableSummary[]): TableSummary[] =>
    chooseTables(tables, request, {}).map(({ table }) => table);
  const unlogged = chosenOf(catalog.all.filter((table) => table.unlogged && !table.partitioned));
  const name = request.publication;
  if (name === null) return { unlogged, unpublished: [], hidden: [], arriving: unlogged, change: null };

  const listed = Array.isArray(request.tables) ? request.tables : [];
  const absent = listed.flatMap((table) => (catalog.meantBy(table).length === 0 ? (catalog.find(table) ?? []) : []));
  const limits = await readIdentityLimits(
    connection,
    [...absent, ...unlogged].map(({ oid }) => oid),
  );
  // A publication of all tables or of a schema takes a table up as soon as it is logged.
  const members = new Set(limits.filter((t) => t.publications.some((one) => one.name === name)).map((t) => t.sqlName));
  const publishable = (table: TableSummary): TableSummary[] =>
    table.partitioned && !supports(connection.major, "partitionedTablesInPublications")
      ? catalog.all.filter((one) => !one.partitioned && lineageOf(one).includes(table.sqlName))
      : [table];
  const unpublished = [...new Set(absent.filter(({ sqlName }) => !members.has(sqlName)).flatMap(publishable))];
  const added = new Set(unpublished.map(({ sqlName }) => sqlName));
  const present = new Set(catalog.candidates.map(({ sqlName }) => sqlName));
  const covers = (sqlName: string): boolean => [present, members, added].some((names) => names.has(sqlName));

  const { publication } = catalog;
  const viaRoot = publication?.viaRoot ?? false;
  const isCovered = (table: TableSummary): boolean => lineageOf(table).some(covers);
  const isHidden = (table: TableSummary): boolean => viaRoot && table.ancestors.some(({ sqlName }) => covers(sqlName));
  const willBeExport = (table: TableSummary): boolean =>
    isCovered(table) && !isHidden(table) && (viaRoot || !table.partitioned);
  return {
    unlogged: unlogged.filter(isCovered),
    unpublished,
    hidden: absent.filter(isHidden),
    arriving: chosenOf(catalog.all.filter((table) => !present.has(table.sqlName) && willBeExport(table))),
    change: {
      name,
      gains: new Set(catalog.all.filter((t) => lineageOf(t).some((one) => added.has(one))).map(({ oid }) => oid)),
      publishesUpdatesOrDeletes: !publication || publication.update || publication.delete,
      publishesGeneratedColumns: publication?.generatedColumns ?? true,
      viaRoot,
    },
  };
}
