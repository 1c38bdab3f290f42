/** The upstream's side of changes that pgoutput cannot print, on which a walsender fails however often it is asked. */
import { formatLsn } from "../../domain/lsn";
import { TAG } from "../../pgoutput/decoder";
import type { Begin } from "../../pgoutput/messages";
import type { UpperHalf } from "../../pgoutput/transcode";
import type { Connection } from "../../postgres/connection";
import { supports } from "../../postgres/features";
import { quoteIdentifiers, quoteLiteral } from "../../postgres/quote";
import { SQLSTATE, isTooLarge, sqlStateOf } from "../../postgres/sqlstate";

/** A connection with these converts no text. */
export const UNCONVERTED = { client_encoding: "SQL_ASCII" };

/** Connection, conflict, full disk, no memory, slot in use, cancellation, I/O: another try may succeed. */
const PASSING_STATES = /^(08|40|53100|53200|55|57|58)/;

export function isUnsendable(error: unknown): boolean {
  return sqlStateOf(error)?.startsWith("22") === true || isTooLarge(error);
}

// In plain quotes: the WAL sender of an old minor version fails on a semicolon outside them.
const UPPER_HALF_SQL = `DO ${quoteLiteral(`
  DECLARE characters text[]; BEGIN
    FOR byte IN 128..255 LOOP
      BEGIN characters[byte] := encode(convert_to(chr(byte), 'UTF8'), 'hex');
      EXCEPTION WHEN data_exception THEN characters[byte] := ''; END;
    END LOOP;
    PERFORM set_config('tidemark.upper_half', array_to_string(characters, ','), false);
  END`)}`;

/** Null unless the database's encoding is a single-byte one in which some bytes stand for no character, as in WIN1252. */
async function readIncompleteUpperHalf(upstream: Connection): Promise<UpperHalf | null> {
  const isSingleByte = await upstream.execute(
    `SELECT FROM pg_database WHERE datname = current_database()
       AND pg_encoding_max_length(encoding) = 1 AND pg_encoding_to_char(encoding) <> 'SQL_ASCII'`,
  );
  if (!isSingleByte) return null;
  try {
    await upstream.execute(UPPER_HALF_SQL);
  } catch (error) {
    // The role may not use PL/pgSQL, or the database lacks it.
    if ([SQLSTATE.insufficientPrivilege, SQLSTATE.undefinedObject].some((state) => state === sqlStateOf(error)))
      return null;
    throw error;
  }
  const { list } = await upstream.row<{ list: string }>("SELECT current_setting('tidemark.upper_half') AS list");
  const characters = list.split(",");
  return characters.includes("") ? characters.map((hex) => Buffer.from(hex, "hex")) : null;
}

/** Where a walsender's conversion could fail and ours can do its work, turns that off and gives our table. */
export async function takeOverConversion(
  walsender: Connection,
  publications: readonly string[],
): Promise<UpperHalf | null> {
  // The command that names them would not be converted either.
  if (/[^ -~]/.test(publications.join())) return null;
  const upperHalf = await readIncompleteUpperHalf(walsender);
  if (upperHalf) await walsender.execute(`SET client_encoding = '${UNCONVERTED.client_encoding}'`);
  return upperHalf;
}

/**
 * The OIDs of the tables that the slot would send changes for, up to and including one transaction. They are decoded
 * on an UNCONVERTED connection, with binary values where the server has those, and no value leaves it. Null where even
 * that fails, as for a change of over 1 GB. The slot does not move.
 */
export async function peekTablesUpTo(
  unconverted: Connection,
  slot: string,
  publications: readonly string[],
  { commitLsn, xid }: Begin,
): Promise<Set<number> | null> {
  const binary = supports(unconverted.major, "binaryPgoutput") ? "'binary', 'true'," : "";
  try {
    // Each new reader is sent a table's description before its first change.
    const { oids, isWhole } = await unconverted.row<{ oids: string[] | null; isWhole: boolean | null }>(
      `SELECT array_agg(DISTINCT encode(substr(data, 2, 4), 'hex')) FILTER (WHERE tag = $5) AS oids,
         bool_or(tag = $6 AND xid::text = $4) AS "isWhole"
       FROM pg_logical_slot_peek_binary_changes($1, $2, NULL,
           'proto_version', '1', ${binary} 'publication_names', convert_from($3, 'UTF8')),
         get_byte(data, 0) tag`,
      [slot, formatLsn(commitLsn + 1n), Buffer.from(quoteIdentifiers(publications)), xid, TAG.relation, TAG.commit],
    );
    return isWhole ? new Set(oids?.map((hex) => parseInt(hex, 16))) : null;
  } catch (error) {
    const state = sqlStateOf(error);
    if (state === undefined || PASSING_STATES.test(state)) throw error;
    return null;
  }
}
