/**
 * Tells a pooler from a proxy that gives each client a session of its own, as Neon's does. Both make up the process id
 * that they announce, and through a pooler our settings would leak to its other clients. So nothing is set here.
 *
 * A second connection shows the difference. Behind a plain proxy it has another backend, which ends when it leaves, and
 * the first keeps its own throughout. A pooler's backends outlive their clients in every mode and under any load.
 */
import { setTimeout as sleep } from "node:timers/promises";
import type pg from "pg";
import { backoffMs } from "../domain/backoff";
import { DefiniteError, TransientError, type Problem } from "../domain/problem";
import { quoteLiteral } from "./quote";

const PROOF_MS_MAX = 5000;
const LOOKS = { firstMs: 5, longestMs: 500 };
/** A source opens its connections in bursts, and only the first of each has to pay for the proof. */
const PROOF_LASTS_MS = 60_000;

/** Connection strings. */
const proven = new Set<string>();

export function poolerProblem(address: string, evidence = ""): Problem {
  return {
    code: "pooler",
    message: `${address} is a connection pooler, not PostgreSQL itself. ${evidence}`.trim(),
    hint: "Use the server's direct address: replication and session settings do not work through a pooler.",
  };
}

/** Null if no backend answers in time, as when a pool has none to spare. */
async function visit(second: pg.Client): Promise<number | null> {
  const timer = setTimeout(() => second.connection.stream.destroy(), PROOF_MS_MAX);
  const startedAtMs = performance.now();
  try {
    return (await second.query<{ pid: number }>("SELECT pg_catalog.pg_backend_pid() AS pid")).rows[0]?.pid ?? null;
  } catch (error) {
    if (performance.now() - startedAtMs < PROOF_MS_MAX) throw error;
    return null;
  } finally {
    await second.end();
    clearTimeout(timer);
  }
}

/** `pid` is the backend that last answered `client`, which may be a walsender and so takes no parameters. */
export async function refusePooler(
  url: string,
  client: pg.Client,
  pid: number,
  dialSecond: () => Promise<pg.Client>,
): Promise<void> {
  if (proven.has(url)) return;
  const address = `${client.host}:${String(client.port)}`;
  // A server that is very slow looks the same, so these two findings do not fail a source.
  const suspect = (evidence: string): Error => new TransientError(poolerProblem(address, evidence));
  const secondPid = await visit(await dialSecond());
  if (secondPid === null) throw suspect("A second connection was let in, and got no session.");

  const deadlineMs = performance.now() + PROOF_MS_MAX;
  for (let looks = 1; ; looks++) {
    const { rows } = await client.query<{ pid: number; lingers: boolean }>(
      `SELECT pg_catalog.pg_backend_pid() AS pid,
         EXISTS (SELECT FROM pg_catalog.pg_stat_activity WHERE pid = ${quoteLiteral(String(secondPid))}) AS lingers`,
    );
    if (secondPid === pid || rows[0]?.pid !== pid) throw new DefiniteError(poolerProblem(address));
    if (!rows[0].lingers) break;
    if (performance.now() > deadlineMs) throw suspect("A session stayed on after its client had left.");
    await sleep(backoffMs(LOOKS, looks));
  }
  proven.add(url);
  setTimeout(() => proven.delete(url), PROOF_LASTS_MS).unref();
}
