/**
 * Keeps a dump of the upstream's schema in the store, for a cutover that has lost its upstream.
 *
 * pg_dump locks every table for as long as it runs. So it runs only once the tables are copied and DDL has come to rest,
 * never where it would crowd the lock table, and it gives way to anybody who waits for it. An upstream that writes no WAL
 * is not even looked at.
 */
import { messageOf } from "../../../domain/problem";
import { hasRules } from "../../../domain/source/rules";
import type { Connection } from "../../../postgres/connection";
import type { WantedSchema } from "../../../schema/dump/plan-types";
import { findBlockingBackends } from "../../../upstream/blockers";
import { Stopped } from "../../common/errors";
import { childController, pause } from "../../common/waiting";
import type { JobHost } from "../job-host";
import type { JobSession } from "../job-session";
import { liveExports } from "../verify/settle";
import { readFingerprint, readUpstreamSchema } from "./read-schemas";

const LOOK_REST_MS_MIN = 3000;
const DUMP_REST_MS_MIN = 10_000;
const REST_TO_WORK_RATIO = 50;
/** Past this the ratio is a lower one, so that one stall does not leave the dump outdated for many minutes. */
const LONG_REST_MS = 60_000;
const LONG_REST_TO_WORK_RATIO = 10;
/** A schema that never comes to rest, as where a table is truncated every second, is dumped all the same. */
const RESTLESS_MS_MAX = 300_000;
const YIELD_POLL_MS = 100;
const LOCK_TABLE_SHARE_MAX = 0.25;
const TOO_MANY_TABLES = "The upstream's schema is not saved: it has too many tables for its max_locks_per_transaction.";

/** All sessions share the lock table, and fail once it is full. */
async function wouldCrowdLockTable(upstream: Connection): Promise<boolean> {
  const { tables, locks } = await upstream.row<{ tables: number; locks: number }>(
    `SELECT count(*)::float8 AS tables,
       current_setting('max_locks_per_transaction')::float8 * current_setting('max_connections')::float8 AS locks
     FROM pg_class WHERE relkind IN ('r', 'p') AND relpersistence <> 't'
       AND relnamespace NOT IN (SELECT oid FROM pg_namespace WHERE nspname IN ('pg_catalog', 'information_schema'))`,
  );
  return tables > locks * LOCK_TABLE_SHARE_MAX;
}

/** pg_dump has the worker's application name. */
async function blocksSomebody(upstream: Connection): Promise<boolean> {
  const { pids } = await upstream.row<{ pids: number[] }>(
    "SELECT ARRAY(SELECT pid FROM pg_stat_activity WHERE application_name = current_setting('application_name')) AS pids",
  );
  return (await findBlockingBackends(upstream, pids)).length > 0;
}

async function yieldToWaiters({ connections }: JobSession, dumping: AbortController): Promise<void> {
  do await pause(YIELD_POLL_MS, dumping.signal);
  while (!(await connections.catalog(blocksSomebody)));
  dumping.abort(new Error("It gave way to an upstream session that needed to lock a table."));
}

/** Dumps the upstream's schema into the store, unless that gets in the way of the upstream's own sessions. */
export async function dumpGently(host: JobHost, session: JobSession, signal: AbortSignal): Promise<WantedSchema> {
  if (await session.connections.catalog(wouldCrowdLockTable)) throw new Error(TOO_MANY_TABLES);
  const dumping = childController(AbortSignal.any([signal, session.signal]));
  yieldToWaiters(session, dumping).catch((error: unknown) => {
    dumping.abort(error);
  });
  try {
    const upstreamSchema = await session.connections.writers.use(dumping.signal, (destination) =>
      readUpstreamSchema(session, destination, dumping.signal),
    );
    await host.save({ upstreamSchema });
    return upstreamSchema;
  } finally {
    dumping.abort(new Stopped());
  }
}

function stateOf(session: JobSession): string {
  return `${session.stream.knownPosition} ${liveExports(session).length}`;
}

export class SchemaKeeper {
  private dueAtMs = 0;
  /** The fingerprint of the store's dump; undefined until that has been asked for. */
  private stored: string | null | undefined;
  private lastLook = { fingerprint: "", state: "" };
  private outdatedSinceMs: number | null = null;
  private lastFailure = "";

  constructor(private readonly host: JobHost) {}

  get isDue(): boolean {
    const session = this.host.replication.current();
    if (!session || performance.now() < this.dueAtMs || hasRules(session.definition)) return false;
    return this.outdatedSinceMs !== null || stateOf(session) !== this.lastLook.state;
  }

  /** Does whatever is due, and never fails: without a dump the source works as well. */
  async keep(signal: AbortSignal): Promise<void> {
    const session = this.host.replication.current();
    const startedAtMs = performance.now();
    if (!session) return;
    let restMs = DUMP_REST_MS_MIN;
    try {
      if (await this.needsDump(session)) await this.dump(session, signal);
      else restMs = LOOK_REST_MS_MIN;
    } catch (error) {
      if (signal.aborted || session.signal.aborted) return;
      this.logFailure(`The upstream's schema could not be saved, and is tried again: ${messageOf(error)}`);
    }
    const tookMs = performance.now() - startedAtMs;
    const earnedMs = Math.max(Math.min(tookMs * REST_TO_WORK_RATIO, LONG_REST_MS), tookMs * LONG_REST_TO_WORK_RATIO);
    this.dueAtMs = performance.now() + Math.max(restMs, earnedMs);
  }

  private logFailure(message: string): void {
    if (message !== this.lastFailure) this.host.worker.log.info(message);
    this.lastFailure = message;
  }

  private async needsDump(session: JobSession): Promise<boolean> {
    const tables = liveExports(session);
    if (tables.some(({ record, task }) => record.state.name === "pending" || task?.kind === "schema_change"))
      return false;
    const state = stateOf(session);
    if (await session.connections.catalog(wouldCrowdLockTable)) {
      this.logFailure(TOO_MANY_TABLES);
      [this.lastLook, this.outdatedSinceMs] = [{ fingerprint: "", state }, null];
      return false;
    }

    const [earlier, fingerprint] = [this.lastLook.fingerprint, await readFingerprint(session)];
    if (this.stored === undefined)
      this.stored = (await this.host.ask((link) => link.readUpstreamSchema()))?.fingerprint ?? null;
    this.lastLook = { fingerprint, state };
    this.outdatedSinceMs = fingerprint === this.stored ? null : (this.outdatedSinceMs ?? performance.now());
    if (this.outdatedSinceMs === null) return false;
    return fingerprint === earlier || performance.now() - this.outdatedSinceMs > RESTLESS_MS_MAX;
  }

  private async dump(session: JobSession, signal: AbortSignal): Promise<void> {
    const { fingerprint } = await dumpGently(this.host, session, signal);
    [this.stored, this.outdatedSinceMs] = [fingerprint, null];
  }
}
