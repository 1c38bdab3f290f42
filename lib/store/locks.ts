import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "drizzle-orm";
import pLimit from "p-limit";
import type pg from "pg";
import { Refusal } from "../domain/problem";
import type { Database, Store } from "./store";

const LOCK_WAIT_MS = 45_000;
const RETRY_MS = 25;

/** Each lock has a connection of its own, and a burst of requests must not use up the store's. */
const limitSessions = pLimit(16);

function lockName(name: string): string {
  return `tidemark ${name}`;
}

/** The lock lasts until the session ends. */
export async function tryLock(session: pg.Client, name: string): Promise<boolean> {
  const taken = await session.query("SELECT WHERE pg_try_advisory_lock(hashtextextended($1, 0))", [lockName(name)]);
  return taken.rowCount === 1;
}

/** Runs `work` while no other process runs any under the same name. It keeps no transaction open meanwhile. */
export function withLock<Result>(
  store: Store,
  name: string,
  work: (session: pg.Client) => Promise<Result>,
): Promise<Result> {
  const deadline = Date.now() + LOCK_WAIT_MS;
  return limitSessions(async () => {
    const session = await store.openSession();
    try {
      while (!(await tryLock(session, name))) {
        if (Date.now() > deadline)
          throw new Refusal(409, {
            code: "busy",
            message: `Another request is still working on the ${name}.`,
            hint: "Try again when it has finished.",
          });
        await sleep(RETRY_MS);
      }
      return await work(session);
    } finally {
      await session.end();
    }
  });
}

/** Until the transaction ends, no other takes a name, a slot or a destination table for a source. */
export async function lockClaims(db: Database): Promise<void> {
  await db.execute(sql`SELECT pg_advisory_xact_lock(hashtextextended(${lockName("claims")}, 0))`);
}

export function sourceLockName(sourceName: string): string {
  return `source ${sourceName}`;
}

/** False while a request is working on the source. Otherwise none starts until the transaction ends. */
export async function trySourceLock(db: Database, sourceName: string): Promise<boolean> {
  const name = lockName(sourceLockName(sourceName));
  const taken = await db.execute(sql`SELECT WHERE pg_try_advisory_xact_lock(hashtextextended(${name}, 0))`);
  return taken.rowCount === 1;
}
