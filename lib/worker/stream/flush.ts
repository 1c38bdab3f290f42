/**
 * The stream's commits do not wait for the destination's disk or its standbys, so their rows show at once. A commit beside
 * the stream then does wait, and takes all earlier ones with it. Only what that has made durable is acknowledged to the
 * slot, reported as committed, or given to whoever waits for a position.
 */
import type { StreamContext } from "./control";

const FLUSH_MS = 100;
const IDLE_MS = 60_000;

export async function runFlushes({ stream, ledger, connections, signal }: StreamContext): Promise<never> {
  for (;;) {
    while (ledger.durablePosition >= ledger.position) await stream.unflushed.wait(IDLE_MS, signal);
    await stream.flushWanted.wait(FLUSH_MS, signal);
    await connections.writers.use(signal, (writer) => ledger.flush(writer));
  }
}
