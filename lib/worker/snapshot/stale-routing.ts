/**
 * A connection decides once whether, and under which name, a table's changes are sent. In two cases it fails to decide
 * again. Before 15 it overlooks that a table is attached or detached, which concerns only a publication of the user's:
 * Tidemark's own name every leaf. And old minor versions overlook that a table is published, if a transaction that began
 * before that writes to it and commits afterwards.
 *
 * So a copy is followed only by a connection that has decoded nothing from before. Open transactions end, the slot passes
 * them, the feed is retired before the snapshot is taken, and the partitioning must not change meanwhile.
 */
import { isDeepStrictEqual } from "node:util";
import { soundMinorAfter, supports } from "../../postgres/features";
import { readPositionForWait } from "../../upstream/position";
import { readSlot } from "../../upstream/slots";
import { changedMeanwhile } from "../common/errors";
import { awaitReplay, outwaitOpenTransactions, type SlotWait } from "../common/slot-wait";
import { pause } from "../common/waiting";
import type { Export } from "../ledger/export";
import { readShapesOf } from "../ledger/inspect";
import type { SnapshotContext } from "./context";

const SLOT_POLL_MS = 100;

function mayRouteStalely({ ownsPublications, connections }: SnapshotContext): Promise<boolean> {
  return connections.catalog(async (upstream) => {
    if (soundMinorAfter(upstream.versionNumber) !== null) return true;
    if (ownsPublications || supports(upstream.major, "reroutingOnAttach")) return false;
    return (await upstream.execute("SELECT FROM pg_partitioned_table LIMIT 1")) > 0;
  });
}

async function readPartitioning(session: SnapshotContext, tables: readonly Export[]): Promise<Map<number, unknown>> {
  const shapes = [...(await readShapesOf(session, tables)).values()];
  return new Map(
    shapes.map(({ oid, attachment, leaves }) => [
      oid,
      [attachment, leaves?.map((leaf) => [leaf.oid, leaf.attachment])],
    ]),
  );
}

async function awaitSlotAtHead(session: SnapshotContext, signal: AbortSignal): Promise<void> {
  const { connections, worker } = session;
  const { position } = await connections.catalog(readPositionForWait);
  for (;;) {
    const slot = await connections.catalog((upstream) => readSlot(upstream, worker.assignment.slot));
    if (slot && slot.confirmedFlush >= position) return;
    session.stream.hurryTo(position);
    session.stream.ping();
    await pause(SLOT_POLL_MS, signal);
  }
}

export async function withFreshRouting(
  session: SnapshotContext,
  tables: readonly Export[],
  wait: SlotWait,
  takeSnapshot: () => Promise<void>,
): Promise<void> {
  if (!(await mayRouteStalely(session))) return takeSnapshot();
  const before = await readPartitioning(session, tables);
  await outwaitOpenTransactions(wait);
  wait.show(null);
  await awaitReplay(wait);
  await awaitSlotAtHead(session, wait.signal);
  session.stream.retireFeed();
  await takeSnapshot();
  if (!isDeepStrictEqual(await readPartitioning(session, tables), before)) throw changedMeanwhile();
}
