/**
 * PostgreSQL 14 decides once per connection whether, and under which name, a table's changes are sent, and does not
 * decide again when the table is attached or detached. It then leaves a new partition's rows out, or sends a former one's
 * as the root's. Tidemark's own publications name every leaf, so this concerns only a publication of the user's.
 *
 * So a copy is followed only by a connection that has decoded nothing from before the table's present partitioning. The
 * slot first passes that, the feed is retired before the snapshot is taken, and the partitioning must not change meanwhile.
 */
import { isDeepStrictEqual } from "node:util";
import { readPositionForWait } from "../../upstream/position";
import { readSlot } from "../../upstream/slots";
import { readShapesOf } from "../catalog/inspect";
import type { Export } from "../export";
import { changedMeanwhile } from "../reshape/examine";
import type { Session } from "../session";
import { pause } from "../waiting";

const SLOT_POLL_MS = 100;

async function mayRouteStalely({ ownsPublications, servers }: Session): Promise<boolean> {
  if (ownsPublications) return false;
  return servers.catalog(
    async (upstream) =>
      upstream.major === 14 && (await upstream.execute("SELECT FROM pg_partitioned_table LIMIT 1")) > 0,
  );
}

async function readPartitioning(session: Session, tables: readonly Export[]): Promise<Map<number, unknown>> {
  const shapes = [...(await readShapesOf(session, tables)).values()];
  return new Map(
    shapes.map(({ oid, attachment, leaves }) => [
      oid,
      [attachment, leaves?.map((leaf) => [leaf.oid, leaf.attachment])],
    ]),
  );
}

async function awaitSlotAtHead(session: Session, signal: AbortSignal): Promise<void> {
  const { servers, worker } = session;
  const { position } = await servers.catalog(readPositionForWait);
  for (;;) {
    const slot = await servers.catalog((upstream) => readSlot(upstream, worker.assignment.slot));
    if (slot && slot.confirmedFlush >= position) return;
    session.hurryTo(position);
    session.pingStream();
    await pause(SLOT_POLL_MS, signal);
  }
}

export async function withFreshRouting(
  session: Session,
  tables: readonly Export[],
  signal: AbortSignal,
  takeSnapshot: () => Promise<void>,
): Promise<void> {
  if (!(await mayRouteStalely(session))) return takeSnapshot();
  const before = await readPartitioning(session, tables);
  await awaitSlotAtHead(session, signal);
  session.retireFeed();
  await takeSnapshot();
  if (!isDeepStrictEqual(await readPartitioning(session, tables), before)) throw changedMeanwhile();
}
