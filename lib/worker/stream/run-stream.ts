import type { Connection } from "../../postgres/connection";
import { awaitSlotRelease } from "../../upstream/slots";
import { findHeldInTheWay } from "../halting";
import type { Session } from "../session";
import { pause } from "../waiting";
import { Applier } from "./applier";
import { Feed } from "./feed";

const HALT_RETRY_MS = 500;

/** Applies batches until one has to be read again, because its earlier parts have left memory. */
async function applyFeed(session: Session, applier: Applier, feed: Feed): Promise<void> {
  for (;;) {
    const batch = await feed.next();
    for (let isApplied = false; !isApplied;) {
      const outcome = findHeldInTheWay(session) ? "halted" : await applier.apply(batch, () => feed.next());
      isApplied = outcome === "applied";
      if (outcome === "halted" || outcome === "halted_part_way") await pause(HALT_RETRY_MS, session.signal);
      if (outcome === "halted_part_way" || outcome === "held_part_way") return;
    }
  }
}

export async function runStream(session: Session, writer: Connection): Promise<never> {
  const applier = new Applier(session, writer);
  for (;;) {
    const feed = await Feed.open(session);
    try {
      await applyFeed(session, applier, feed);
    } finally {
      feed.close();
    }
    await session.servers.catalog((upstream) => awaitSlotRelease(upstream, session.worker.assignment.slot));
  }
}
