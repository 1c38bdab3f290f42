/**
 * The source before a reverse source watches the old database for others' writes. It knows the reverse source's transactions
 * by their update of its row in `tidemark.sources`. A replication origin would take a superuser, and pgoutput sends logical
 * messages only from PostgreSQL 14 on.
 */
import { upstreamObjectNames } from "../../domain/names";
import type { Connection } from "../../postgres/connection";
import { quoteIdentifier, quoteLiteral } from "../../postgres/quote";

/** Comes before the first transaction that is to be passed over. The publication goes with its source, which may be gone. */
export async function publishMarks(old: Connection, formerSlot: string): Promise<void> {
  const publication = upstreamObjectNames(formerSlot).updatesPublication;
  const isDue = await old.execute(
    `SELECT FROM pg_publication p WHERE pubname = $1
       AND NOT EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = 'tidemark.sources'::regclass)`,
    [publication],
  );
  if (isDue) await old.execute(`ALTER PUBLICATION ${quoteIdentifier(publication)} ADD TABLE tidemark.sources`);
}

/** For a transaction that is not the ledger's, and so has no fence. An event trigger may write rows in it. */
export function markSql(sourceId: string): string {
  return `UPDATE tidemark.sources SET name = name WHERE id = ${quoteLiteral(sourceId)}`;
}
