import { randomBytes } from "node:crypto";
import path from "node:path";
import { afterAll, beforeAll, expect } from "vitest";
import { Refusal } from "../../lib/domain/problem";
import type { ExportReport, ProgressReport, WorkerReport } from "../../lib/domain/source/report";
import { migrateStore } from "../../lib/store/migrate";
import { openStore, type Store } from "../../lib/store/store";
import { startPostgres, type PostgresOptions, type TestPostgres } from "../support/postgres";

export const MIGRATIONS = path.join(import.meta.dirname, "../../drizzle");

export function newSecretKey() {
  return randomBytes(32).toString("base64");
}

export async function createStore(server: TestPostgres, database = "store") {
  const store = openStore({ url: await server.createDatabase(database), secretKey: newSecretKey() });
  await migrateStore(store, MIGRATIONS);
  return store;
}

/** A server with a store in it, which `receive` is given before the file's first test. No worker runs. */
export function useStore(receive: (made: { server: TestPostgres; store: Store }) => void, options?: PostgresOptions) {
  let server: TestPostgres;
  let store: Store;
  beforeAll(async () => {
    server = await startPostgres(options);
    store = await createStore(server);
    receive({ server, store });
  });
  afterAll(async () => {
    await store.close();
    await server.destroy();
  });
}

let pairs = 0;

/** Two new databases, owned by a new role that has REPLICATION and nothing more. The scripts run as that role. */
export async function createPair(server: TestPostgres, upstreamSql = "", destinationSql = "") {
  const name = `pair${++pairs}`;
  const [upstream, destination] = [`${name}_up`, `${name}_down`];
  await server.query("postgres", `CREATE ROLE ${name} LOGIN REPLICATION`);
  for (const [database, sql] of [
    [upstream, upstreamSql],
    [destination, destinationSql],
  ] as const) {
    await server.createDatabase(database, `OWNER ${name}`);
    await server.query(database, `SET ROLE ${name}; ${sql}`);
  }
  const definition = { name, upstream_url: server.url(upstream, name), destination_url: server.url(destination, name) };
  return { name, upstream, destination, definition };
}

export async function refusalOf(request: Promise<unknown>) {
  const error = await request.then(
    () => new Error("The request was not refused."),
    (cause: unknown) => cause,
  );
  if (!(error instanceof Refusal)) throw error;
  expect(error.problem.hint).not.toBe("");
  return { status: error.status, ...error.problem };
}

const NO_TRAFFIC = { messages_received: 0, bytes_received: 0, updates_staged: 0, updates_committed: 0 };

export type ExportFields = Partial<ExportReport> & { table: string };

/** The report of a running worker, whose exports stream at `offset` unless they say otherwise. */
export function reportAt(
  offset: string,
  exports: ExportFields[] = [],
  progress: Partial<ProgressReport> = {},
): WorkerReport {
  const position = { offset_committed: offset, lag_bytes: 0, lag_seconds: 0 };
  return {
    status: "running",
    error: null,
    warnings: [],
    worker: { pid: 4321, host: "test", rss_bytes: 1000 },
    progress: {
      ...NO_TRAFFIC,
      ...position,
      generation: 1,
      offset_known: offset,
      sync_completed: 1,
      upstream: {
        version: "18.0",
        is_physical_replica: false,
        timeline: 1,
        retained_wal_bytes: 0,
        retained_wal_bytes_max: null,
        replica: null,
      },
      exports: exports.map((fields) => ({
        ...NO_TRAFFIC,
        ...position,
        id: fields.table,
        status: "streaming",
        phase: null,
        error: null,
        warnings: [],
        refreshing: false,
        append_only: false,
        keeps_rows: false,
        upstream_oid: null,
        snapshot_records_known: 0,
        snapshot_records_staged: 0,
        snapshot_committed: true,
        parked_bytes: 0,
        drift: 0,
        ...fields,
      })),
      ...progress,
    },
  };
}

export function problem(code: string) {
  return { code, message: `The cause of ${code}.`, hint: `The remedy for ${code}.` };
}
