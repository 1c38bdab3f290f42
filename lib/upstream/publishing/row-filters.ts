/**
 * A rule's row filter is given to the source's publication of inserts, which asks nothing of the table's replica identity.
 * The table joins the publication of updates only once its identity covers that filter, and takes the filter from there.
 */
import type { Connection } from "../../postgres/connection";
import { supports } from "../../postgres/features";
import { quoteIdentifier, quoteName, type QualifiedName } from "../../postgres/quote";
import { enterSql, leaveSql, readSurroundings } from "../../postgres/surroundings";

/** The tables that have one in the publication. */
export async function listFiltered(connection: Connection, publication: string): Promise<Set<number>> {
  if (!supports(connection.major, "publicationFilters")) return new Set();
  const rows = await connection.rows<{ oid: number }>(
    `SELECT prrelid AS oid FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
     WHERE pubname = $1 AND prqual IS NOT NULL`,
    [publication],
  );
  return new Set(rows.map(({ oid }) => oid));
}

/** In the caller's transaction. A time in `where` is read in the upstream's time zone. */
export async function addFiltered(
  primary: Connection,
  publication: string,
  table: QualifiedName,
  where: string,
): Promise<void> {
  const { timeZone } = await readSurroundings(primary);
  await primary.execute(enterSql({ timeZone, schemas: [] }));
  // The extended protocol takes a single statement.
  await primary.client.query({
    text: `ALTER PUBLICATION ${quoteIdentifier(publication)} ADD TABLE ONLY ${quoteName(table)} WHERE (${where}\n)`,
    queryMode: "extended",
  } as { text: string });
  await primary.execute(leaveSql());
}

/** As the server prints it. That locks the table. */
export async function readFilterAmong(
  primary: Connection,
  publications: readonly string[],
  oid: number,
): Promise<string> {
  const { filter } = await primary.row<{ filter: string }>(
    `SELECT pg_get_expr(prqual, prrelid) AS filter FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
     WHERE pubname = ANY ($1) AND prrelid = $2 AND prqual IS NOT NULL LIMIT 1`,
    [publications, oid],
  );
  return filter;
}
