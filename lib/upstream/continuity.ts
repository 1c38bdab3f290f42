/**
 * Proves that a new connection streams the history that the destination has already taken in.
 *
 * A server restored from an older copy has the right identifier, timeline and slot, and writes other transactions at
 * positions that we have passed: started at our position, it would skip them. So the stream starts at the last commit
 * that we stored, where the slot still has it. Below our position the true history holds that commit and no later one.
 * A restored slot is always early enough to show the difference, since it was copied before the histories parted.
 */
import { formatLsn, type Lsn } from "../domain/lsn";
import { DefiniteError } from "../domain/problem";
import type { Begin } from "../pgoutput/messages";

export function upstreamRewound(evidence: string): DefiniteError {
  return new DefiniteError({
    code: "upstream_replaced",
    message: `The upstream no longer has the history that was replicated: ${evidence}. It was probably restored from a backup.`,
    hint: "The destination may hold rows that the upstream has lost. Save those you need, then recover the source.",
  });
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
    const { awaited } = this;
    const matches =
      awaited?.commitLsn === transaction.commitLsn &&
      awaited.xid === transaction.xid &&
      awaited.commitMicros === transaction.commitMicros;
    if (!matches) throw upstreamRewound(`it has a commit at ${formatLsn(transaction.commitLsn)} that was never seen`);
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
