import { formatLsn, parseLsn, type Lsn } from "../../domain/lsn";
import type { Connection } from "../../postgres/connection";
import { ownRowsOf } from "../../postgres/own-rows";
import { quoteIdentifiers } from "../../postgres/quote";
import type { TableShape } from "../../schema/read/types";
import { DECODABLE_POSITION_SQL } from "../position";
import { isUnsendable } from "../stream/unsendable";

const MESSAGES_PEEKED_MAX = 1000;

/** A slot moved to a later position could pass a commit that nobody had seen. */
export async function readDecodablePosition(upstream: Connection): Promise<Lsn> {
  const { position } = await upstream.row<{ position: string }>(`SELECT ${DECODABLE_POSITION_SQL} AS position`);
  return parseLsn(position);
}

/** Whether the slot would send a change of rows below `to`. The rows stay on the server. */
export async function hasChanges(
  upstream: Connection,
  slot: string,
  publications: readonly string[],
  to: Lsn,
): Promise<boolean> {
  // 14 also sends the transactions of other tables, empty, and they count towards the bound.
  const bound = upstream.major < 15 ? null : MESSAGES_PEEKED_MAX;
  try {
    const found = await upstream.execute(
      `SELECT FROM pg_logical_slot_peek_binary_changes($1, $2, $3, 'proto_version', '1', 'publication_names', $4)
     WHERE chr(get_byte(data, 0)) IN ('I', 'U', 'D', 'T') LIMIT 1`,
      [slot, formatLsn(to), bound, quoteIdentifiers(publications)],
    );
    return found > 0;
  } catch (error) {
    // It takes a change of rows to fail in this way.
    if (isUnsendable(error)) return true;
    throw error;
  }
}

/** Rows updated and deleted, by table OID. A late and resettable figure: a hint, never a proof. */
export async function readRewriteCounts(primary: Connection, oids: readonly number[]): Promise<Map<number, number>> {
  const rows = await primary.rows<{ oid: number; count: number }>(
    `SELECT oid, (pg_stat_get_tuples_updated(oid) + pg_stat_get_tuples_deleted(oid))::float8 AS count
     FROM unnest($1::oid[]) oid`,
    [oids],
  );
  return new Map(rows.map(({ oid, count }) => [oid, count]));
}

/** Differs once a row of these tables has been inserted, updated or deleted. It reads them whole. */
export async function readRowVersions(reader: Connection, tables: readonly TableShape[]): Promise<string> {
  const versions = [];
  for (const table of tables) {
    const rows = ownRowsOf({ ...table, partitioned: table.leaves !== null });
    versions.push(await reader.row(`SELECT count(*), sum(hashint8extended(xmin::text::int8, 0)) FROM ${rows}`));
  }
  return JSON.stringify(versions);
}
