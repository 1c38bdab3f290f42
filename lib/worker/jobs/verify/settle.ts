/** Waits for tables to come to rest, for the work that needs them streaming. */
import type { Lsn } from "../../../domain/lsn";
import type { Problem } from "../../../domain/problem";
import { problemOf } from "../../../export/status";
import { readPositionForWait } from "../../../upstream/position";
import { pause } from "../../common/waiting";
import type { Export } from "../../ledger/export";
import { haltProblem } from "../../stream/halting";
import type { JobSession } from "../job-session";

const POLL_MS = 10;
/** A table is often held for a moment only, as by a lock. */
const TROUBLE_MS_MAX = 5000;

export function liveExports(session: JobSession): Export[] {
  return session.ledger.exports.filter(({ state }) => state.name !== "dropped");
}

export function isAtRest(table: Export): boolean {
  return table.state.name === "streaming" && table.isFree;
}

/** Why a table is not on its way to streaming. */
function troubleOf(table: Export): Problem | null {
  const { record, state, task } = table;
  const isWorkedOn = task?.kind === "copy" || task?.kind === "refresh" || task?.kind === "schema_change";
  const isAboutToBe = state.name === "dropping" || (state.name === "changing_schema" && !state.failure);
  return isWorkedOn || isAboutToBe || isAtRest(table) ? null : (problemOf(record) ?? table.obstacle);
}

/** Waits until the stream has reached `position` and each table is at rest or in lasting trouble. Gives those in trouble. */
export async function settle(
  session: JobSession,
  tablesNow: () => Export[],
  position: Lsn,
  signal: AbortSignal,
): Promise<Map<Export, Problem>> {
  const troubledSinceMs = new Map<Export, number>();
  for (;;) {
    const nowMs = performance.now();
    const halt = haltProblem(session);
    const troubles = new Map<Export, Problem>();
    const restless = tablesNow().filter((table) => !isAtRest(table) || session.ledger.durablePosition < position);
    for (const table of restless) {
      const trouble = halt ?? troubleOf(table);
      if (!trouble) continue;
      if (!troubledSinceMs.has(table)) troubledSinceMs.set(table, nowMs);
      if (nowMs - (troubledSinceMs.get(table) ?? nowMs) > TROUBLE_MS_MAX) troubles.set(table, trouble);
    }
    if (troubles.size === restless.length) return troubles;
    session.stream.hurryTo(position);
    await pause(POLL_MS, signal);
  }
}

export async function readPresentPosition(session: JobSession): Promise<Lsn> {
  return (await session.connections.catalog(readPositionForWait)).position;
}

/** Waits until the exports reflect the catalog as it was at some moment after the request `sync`. */
export async function awaitCatalogCheck(session: JobSession, sync: number, signal: AbortSignal): Promise<void> {
  while ((session.readings.syncCompleted ?? 0) < sync) await pause(POLL_MS, signal);
}
