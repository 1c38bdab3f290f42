/**
 * Finds a connection that has gone silent: open, but with nothing getting through.
 *
 * TCP does not tell. Its keepalives are answered by any proxy on the way, and with unacknowledged data it tries for a
 * quarter of an hour. A timeout would not do either, since an index build may take days. So when an answer is long in
 * coming, we ask the server, on a new connection, what the session is doing. If the session is gone, or is waiting for
 * us while we wait for it, the connection is dead. Only the second such finding in a row counts, with no byte moved in
 * between, as an answer may have been on its way.
 */
import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type pg from "pg";
import { backoffMs } from "../domain/backoff";
import { msUntilBeat } from "../domain/beat";
import { KIB, MIB } from "../domain/limits";
import { TransientError } from "../domain/problem";
import { lacksPassword } from "./dial";
import { databaseErrorOf } from "./sqlstate";

const TICK_MS = 1000;
/** The time between looks at a session that was found at work. */
const LOOKS = { firstMs: 4000, longestMs: 30_000 };
const LOOK_MS_MAX = 10_000;
/** A server that is still taking a large request in also waits for us, so each byte gets the time of a slow link. */
const SLOW_BYTES_PER_MS = (64 * KIB) / 1000;
const KERNEL_BUFFER_BYTES = 4 * MIB;

const WAITS_FOR_CLIENT = "coalesce(wait_event IN ('ClientRead', 'ClientWrite'), false)";
const SESSION = "pg_catalog.pg_stat_activity WHERE pid = $1 AND application_name = current_setting('application_name')";

export interface Watched {
  socket: Socket;
  pid(): number;
  isAwaitingServer(): boolean;
  /** Another connection to the same address, under the same application name. */
  dial(): Promise<pg.Client>;
  lost: AbortSignal;
}

async function ask(watched: Watched, sql: string): Promise<boolean> {
  const client = await watched.dial();
  const timer = setTimeout(() => client.connection.stream.destroy(), LOOK_MS_MAX);
  try {
    return (await client.query(sql, [watched.pid()])).rowCount === 1;
  } finally {
    await client.end();
    clearTimeout(timer);
  }
}

/** A server that refuses us, as when it has too many clients, is at least there. */
function mayBeAtWork(watched: Watched): Promise<boolean> {
  return ask(watched, `SELECT FROM ${SESSION} AND NOT ${WAITS_FOR_CLIENT}`).catch(
    (error: unknown) => databaseErrorOf(error) !== undefined || lacksPassword(error),
  );
}

/** Ends with the connection, which it cuts once that is found dead. */
export async function watchForSilence(watched: Watched): Promise<void> {
  const { socket, lost } = watched;
  const traffic = (): string => [socket.bytesRead, socket.bytesWritten, socket.writableLength].join();
  let [seen, bytesRead, writtenAtLastTick, surelyDelivered] = ["", 0, 0, 0];
  let [quietSinceMs, looks, wasSuspect] = [0, 0, false];

  for (;;) {
    await sleep(msUntilBeat(TICK_MS), undefined, { ref: false });
    if (lost.aborted || socket.destroyed) return;
    if (socket.bytesRead !== bytesRead) surelyDelivered = writtenAtLastTick;
    [bytesRead, writtenAtLastTick] = [socket.bytesRead, socket.bytesWritten];
    if (traffic() !== seen || !watched.isAwaitingServer()) {
      [seen, quietSinceMs, looks, wasSuspect] = [traffic(), performance.now(), 0, false];
      continue;
    }

    const underWay = socket.writableLength + Math.min(socket.bytesWritten - surelyDelivered, KERNEL_BUFFER_BYTES);
    const dueMs = wasSuspect ? LOOKS.firstMs + underWay / SLOW_BYTES_PER_MS : backoffMs(LOOKS, looks + 1);
    if (performance.now() - quietSinceMs < dueMs) continue;
    const isSuspect = !(await mayBeAtWork(watched));
    if (isSuspect && wasSuspect && traffic() === seen && watched.isAwaitingServer()) break;
    [quietSinceMs, looks, wasSuspect] = [performance.now(), looks + 1, isSuspect];
  }

  socket.destroy(
    new TransientError({
      code: "connection_silent",
      message: "A connection went silent: it stayed open, but nothing got through.",
      hint: "Tidemark connects again by itself. If this repeats, look at the firewalls and proxies on the way.",
    }),
  );
  // The server may never hear of the cut, and would keep the session's locks and snapshot.
  await ask(watched, `SELECT pg_terminate_backend(pid) FROM ${SESSION}`).catch(() => undefined);
}
