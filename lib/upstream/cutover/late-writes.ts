import { formatLsn, parseLsn, type Lsn } from "../../domain/lsn";
import { PROGRESS_SCHEMA } from "../../domain/names";
import type { Connection } from "../../postgres/connection";
import { quoteIdentifiers } from "../../postgres/quote";
import { DECODABLE_POSITION_SQL } from "../position";
import { isUnsendable } from "../stream/unsendable";

const MESSAGES_PEEKED_MAX = 20_000;

/** A slot moved to a later position could pass a commit that nobody had seen. */
export async function readDecodablePosition(upstream: Connection): Promise<Lsn> {
  const { position } = await upstream.row<{ position: string }>(`SELECT ${DECODABLE_POSITION_SQL} AS position`);
  return parseLsn(position);
}

// A transaction is never cut in two by the bound, and its last message is its commit. Tidemark's own tables are known by the
// messages that describe them, since they may have been dropped since. A source's id is the first column of its row.
const PEEK_SQL = `
  WITH messages AS MATERIALIZED (
    SELECT lsn, xid::text, chr(get_byte(data, 0)) AS kind, substr(data, 2, 4) AS relation, substr(data, 6, 64) AS head
    FROM pg_logical_slot_peek_binary_changes($1, $2, $3, 'proto_version', '1', 'publication_names', $4)),
  own AS (SELECT relation FROM messages WHERE kind = 'R' AND position($5 IN head) = 1),
  transactions AS (
    SELECT bool_or(kind = 'T' OR kind IN ('I', 'U', 'D') AND relation NOT IN (TABLE own)) AS has_changes,
      bool_or(kind = 'U' AND relation IN (TABLE own) AND position($6 IN head) > 0) AS is_reverse
    FROM messages GROUP BY xid)
  SELECT EXISTS (SELECT FROM transactions WHERE has_changes AND is_reverse IS NOT TRUE) AS "hasWrites",
    (SELECT lsn FROM messages ORDER BY lsn DESC LIMIT 1) AS last, (SELECT count(*)::int FROM messages) AS messages`;

/**
 * Looks through a part of what the slot would send below `to`, for changes of rows that the reverse source did not make. Each
 * of its transactions updates its row of `tidemark.sources`. The rows stay on the server.
 */
export async function lookForWrites(
  upstream: Connection,
  slot: string,
  publications: readonly string[],
  to: Lsn,
  reverseId: string | null,
): Promise<{ hasWrites: boolean; reached: Lsn }> {
  try {
    const { hasWrites, last, messages } = await upstream.row<{ hasWrites: boolean; last: string; messages: number }>(
      PEEK_SQL,
      [
        slot,
        formatLsn(to),
        MESSAGES_PEEKED_MAX,
        quoteIdentifiers(publications),
        Buffer.from(`${PROGRESS_SCHEMA}\0`),
        reverseId && Buffer.from(reverseId),
      ],
    );
    return { hasWrites, reached: messages < MESSAGES_PEEKED_MAX ? to : parseLsn(last) };
  } catch (error) {
    // It takes a change of rows to fail in this way.
    if (isUnsendable(error)) return { hasWrites: true, reached: to };
    throw error;
  }
}
