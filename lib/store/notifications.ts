import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "drizzle-orm";
import type pg from "pg";
import { backoffMs } from "../domain/backoff";
import type { Database, Store } from "./store";

const CHANNEL = "tidemark_sources";
const RECONNECT = { firstMs: 100, longestMs: 2000 };

/** Delivered when, and only if, the transaction commits. */
export async function notifyChange(db: Database, sourceId: string): Promise<void> {
  await db.execute(sql`SELECT pg_notify(${CHANNEL}, ${sourceId})`);
}

/** Calls `onChange` with null after each connection, since anything may have changed while nobody listened. */
export function listenForChanges(store: Store, onChange: (sourceId: string | null) => void): () => void {
  const stopping = new AbortController();
  const stopped = (): boolean => stopping.signal.aborted || store.closed;
  let session: pg.Client | undefined;
  let failures = 0;

  async function listenUntilLost(): Promise<void> {
    const opened = (session = await store.openSession());
    try {
      const ended = new Promise((resolve) => opened.once("end", resolve));
      opened.on("notification", ({ payload }) => {
        if (!stopped()) onChange(payload ?? null);
      });
      await opened.query(`LISTEN ${CHANNEL}`);
      if (stopped()) return;
      failures = 0;
      onChange(null);
      await ended;
    } finally {
      await opened.end();
    }
  }

  async function keepListening(): Promise<void> {
    while (!stopped()) {
      await listenUntilLost().catch(() => failures++);
      await sleep(backoffMs(RECONNECT, failures), undefined, { signal: stopping.signal }).catch(() => undefined);
    }
  }

  void keepListening();
  return () => {
    stopping.abort();
    void session?.end();
  };
}
