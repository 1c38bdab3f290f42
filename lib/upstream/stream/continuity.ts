/**
 * Proves that a new connection streams the history that the destination has already taken in.
 *
 * A server restored from an older copy has the right identifier, timeline and slot, and writes other transactions at
 * positions that we have passed: started at our position, it would skip them. So the stream starts at the last commit
 * that we stored, where the slot still has it. Below our position the true history holds that commit and no later one.
 * A restored slot is always early enough to show the difference, since it was copied before the histories parted.
 */
import { formatLsn, type Lsn } from "../../domain/lsn";
import { DefiniteError } from "../../domain/problem";
import type { Begin } from "../../pgoutput/messages";
import type { Connection } from "../../postgres/connection";
import { quoteIdentifiers } from "../../postgres/quote";
import { UNCONVERTED } from "./unsendable";

export function upstreamRewound(evidence: string): DefiniteError {
  return new DefiniteError({
    code: "upstream_replaced",
    message: `The upstream no longer has the history that was replicated: ${evidence}. It was probably restored from a backup.`,
    hint: "Recover the source. That first saves the destination's rows that the upstream may have lost.",
  });
}

export function isSameCommit(a: Begin | null, b: Begin | null): boolean {
  return a?.commitLsn === b?.commitLsn && a?.xid === b?.xid && a?.commitMicros === b?.commitMicros;
}

/** The newest transaction with changes that the slot would send below `position`. The slot does not move. */
export async function peekLastCommit(
  upstream: Connection,
  slot: string,
  publications: readonly string[],
  position: Lsn,
): Promise<Begin | null> {
  // A Begin message is its letter, then the commit's LSN, time and xid, so these sort in commit order.
  const peek = (): Promise<{ begin: string }[]> =>
    upstream.rows<{ begin: string }>(
      `SELECT begin FROM (
       SELECT min(encode(data, 'hex') COLLATE "C") FILTER (WHERE kind = 'B') AS begin
       FROM pg_logical_slot_peek_binary_changes($1, $2, NULL, 'proto_version', '1', 'publication_names', convert_from($3, 'UTF8')),
         chr(get_byte(data, 0)) kind
       GROUP BY xid::text HAVING bool_or(kind IN ('I', 'U', 'D', 'T'))) transactions
     WHERE substr(begin, 3, 16) < $4 ORDER BY begin DESC LIMIT 1`,
      [slot, formatLsn(position), Buffer.from(quoteIdentifiers(publications)), position.toString(16).padStart(16, "0")],
    );
  // A value that UTF-8 lacks must not fail the peek.
  const [row] = await upstream.transaction(peek, `BEGIN; SET LOCAL client_encoding = '${UNCONVERTED.client_encoding}'`);
  if (!row) return null;
  const bytes = Buffer.from(row.begin, "hex");
  return {
    kind: "begin",
    commitLsn: bytes.readBigUInt64BE(1),
    commitMicros: bytes.readBigInt64BE(9),
    xid: bytes.readUInt32BE(17),
  };
}

export class Continuity {
  readonly start: Lsn;
  /** Until then nothing may be acknowledged: that would move the slot past the evidence. */
  isProven = false;
  private awaited: Begin | null;

  constructor(
    private readonly position: Lsn,
    lastCommit: Begin | null,
    slotConfirmed: Lsn,
  ) {
    this.awaited = lastCommit && lastCommit.commitLsn >= slotConfirmed ? lastCommit : null;
    this.start = this.awaited?.commitLsn ?? slotConfirmed;
  }

  /** Whether a transaction that has changes is new to the destination. */
  isNew(transaction: Begin): boolean {
    if (transaction.commitLsn >= this.position) {
      this.reached(transaction.commitLsn);
      return true;
    }
    if (!isSameCommit(this.awaited, transaction))
      throw upstreamRewound(`it has a commit at ${formatLsn(transaction.commitLsn)} that was never seen`);
    this.awaited = null;
    return false;
  }

  /** Everything below `position` has been sent. */
  reached(position: Lsn): void {
    if (this.awaited && position > this.awaited.commitLsn)
      throw upstreamRewound(`its commit at ${formatLsn(this.awaited.commitLsn)} is gone`);
    if (position >= this.position) this.isProven = true;
  }
}
