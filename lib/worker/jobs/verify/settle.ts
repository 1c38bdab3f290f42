/** Waits for tables to come to rest, for the work that needs them streaming. */
import type { Lsn } from "../../../domain/lsn";
import type { Problem } from "../../../domain/problem";
import { readPositionForWait } from "../../../upstream/position";
import { pause } from "../../common/waiting";
import type { Export } from "../../ledger/export";
import type { Session } from "../../runtime/session";
import { haltProblem } from "../../stream/halting";

const POLL_MS = 10;
/** A table is often held for a moment only, as by a lock. */
const TROUBLE_MS_MAX = 5000;

export function liveExports(session: Session): Export[] {
  return session.ledger.exports.filter(({ record }) => record.status !== "dropped");
}

export function isAtRest(table: Export): boolean {
  return table.record.status === "streaming" && table.isFree && table.goneAt === null;
}

/** Why a table is not on its way to streaming. */
function troubleOf(table: Export): Problem | null {
  const isWorkedOn = ["load", "refresh", "reshape"].includes(table.task?.kind ?? "");
  const isAwaitingReshape = table.isReshaping && table.record.status === "catching_up";
  return isWorkedOn || isAwaitingReshape || isAtRest(table) ? null : (table.record.error ?? table.obstacle);
}

/** Waits until the stream has reached `position` and each table is at rest or in lasting trouble. Gives those in trouble. */
export async function settle(
  session: Session,
  tablesNow: () => Export[],
  position: Lsn,
  signal: AbortSignal,
): Promise<Map<Export, Problem>> {
  const troubledSinceMs = new Map<Export, number>();
  for (;;) {
    const nowMs = performance.now();
    const halt = haltProblem(session);
    const troubles = new Map<Export, Problem>();
    const restless = tablesNow().filter((table) => !isAtRest(table) || session.ledger.position < position);
    for (const table of restless) {
      const trouble = halt ?? troubleOf(table);
      if (!trouble) continue;
      if (!troubledSinceMs.has(table)) troubledSinceMs.set(table, nowMs);
      if (nowMs - (troubledSinceMs.get(table) ?? nowMs) > TROUBLE_MS_MAX) troubles.set(table, trouble);
    }
    if (troubles.size === restless.length) return troubles;
    session.hurryTo(position);
    await pause(POLL_MS, signal);
  }
}

export async function readPresentPosition(session: Session): Promise<Lsn> {
  return (await session.connections.catalog(readPositionForWait)).position;
}

/** Waits until the exports reflect the catalog as it was at some moment after the request `sync`. */
export async function awaitCatalogCheck(session: Session, sync: number, signal: AbortSignal): Promise<void> {
  while ((session.syncCompleted ?? 0) < sync) await pause(POLL_MS, signal);
}
