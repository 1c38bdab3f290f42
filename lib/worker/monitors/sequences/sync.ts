import { TransientError } from "../../../domain/problem";
import { SQLSTATE, sqlStateOf } from "../../../postgres/sqlstate";
import { unlessAborted } from "../../common/waiting";
import { isAccepted } from "../../jobs/cutover/accepted";
import type { Export } from "../../ledger/export";
import type { Session } from "../../runtime/session";
import { describeTroubles, sequenceFollowerOf } from "./follower";
import { usesSequences } from "./plan";

/**
 * Resolves once every followed sequence has been read, after this call, and written. Rejects, naming any that was not.
 * A cutover that accepts lost positions still waits for one that is only locked.
 */
export async function syncSequencesNow(session: Session): Promise<void> {
  const troubles = await unlessAborted(sequenceFollowerOf(session).nextRound(), session.signal);
  const isLocked = [...troubles.values()].some(({ error }) => sqlStateOf(error) === SQLSTATE.lockNotAvailable);
  if (isLocked || (troubles.size > 0 && !isAccepted(session, "sequence_position")))
    throw new TransientError({
      code: "sequences_behind",
      message: `Sequences could not be brought up to date: ${describeTroubles(troubles)}.`,
      hint: "End the transaction that locks the sequence, or grant what is missing, and try again.",
    });
}

/** A copy or a change of schema creates sequences at their start. They get their positions before the table streams. */
export async function placeSequencesOf(
  session: Session,
  tables: readonly Export[],
  signal: AbortSignal,
): Promise<void> {
  if (session.definition.sequences === "off") return;
  if (tables.some(({ record }) => record.baseline && usesSequences(record.baseline.definition)))
    await unlessAborted(sequenceFollowerOf(session).nextRound(), signal);
}
