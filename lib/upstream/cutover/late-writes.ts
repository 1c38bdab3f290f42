import { formatLsn, parseLsn, type Lsn } from "../../domain/lsn";
import { REVERSE_MESSAGE_PREFIX } from "../../domain/source/move";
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

// A transaction is never cut in two by the bound, and its last message is its commit.
const PEEK_SQL = `
  SELECT coalesce(bool_or(has_changes AND NOT is_reverse), false) AS "hasWrites", max(lsn) AS last, coalesce(sum(messages), 0)::int AS messages
  FROM (
    SELECT bool_or(kind IN ('I', 'U', 'D', 'T')) AS has_changes, max(lsn) AS lsn, count(*) AS messages,
      bool_or(kind = 'M' AND position($5 IN substr(data, 1, 64)) > 0) AS is_reverse
    FROM pg_logical_slot_peek_binary_changes($1, $2, $3, 'proto_version', '1', 'publication_names', $4, 'messages', 'true'),
      chr(get_byte(data, 0)) kind
    GROUP BY xid::text) transactions`;

/**
 * Looks through a part of what the slot would send below `to`, for changes of rows that no reverse source made. The rows
 * stay on the server.
 */
export async function lookForWrites(
  upstream: Connection,
  slot: string,
  publications: readonly string[],
  to: Lsn,
): Promise<{ hasWrites: boolean; reached: Lsn }> {
  try {
    const { hasWrites, last, messages } = await upstream.row<{ hasWrites: boolean; last: string; messages: number }>(
      PEEK_SQL,
      [slot, formatLsn(to), MESSAGES_PEEKED_MAX, quoteIdentifiers(publications), Buffer.from(REVERSE_MESSAGE_PREFIX)],
    );
    return { hasWrites, reached: messages < MESSAGES_PEEKED_MAX ? to : parseLsn(last) };
  } catch (error) {
    // It takes a change of rows to fail in this way.
    if (isUnsendable(error)) return { hasWrites: true, reached: to };
    throw error;
  }
}
