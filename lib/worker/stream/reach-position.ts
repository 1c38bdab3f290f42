import type { Lsn } from "../../domain/lsn";
import { pause } from "../common/waiting";
import type { Session } from "../runtime/session";

const STREAM_POLL_MS = 10;

/** Hurries the stream to `position`, and waits until it is there. */
export async function reachPosition(session: Session, position: Lsn, signal: AbortSignal): Promise<void> {
  while (session.ledger.position < position) {
    session.hurryTo(position);
    await pause(STREAM_POLL_MS, signal);
  }
}
