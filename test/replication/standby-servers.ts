import { expect, onTestFinished } from "vitest";
import { runAsServerUser } from "../../lib/cluster/programs";
import type { DefinitionInput } from "../../lib/domain/source/definition";
import { recoverSource } from "../../lib/operations/sources/recovery/recover-source";
import { waitForSource } from "../../lib/operations/sources/wait-for-source";
import { startPostgres, type PostgresOptions, type TestPostgres } from "../support/postgres";
import { OWNER, Pair, Side, startOwnedPostgres, type Rig } from "../support/rig";
import { until } from "../support/until";

export const ITEMS = `CREATE TABLE items (id serial PRIMARY KEY, v text);
  INSERT INTO items (v) SELECT 'v' || g FROM generate_series(1, 1000) g;`;
export const WRITE = "INSERT INTO items (v) VALUES ('new'); UPDATE items SET v = v || '+' WHERE id = 1;";

const SETTINGS = {
  autovacuum: "off",
  shared_buffers: "16MB",
  wal_keep_size: "256MB",
  wal_retrieve_retry_interval: "100ms",
};

/** Its transaction ids are in a later epoch than the first, as those of any busy server are. */
export async function startPrimary(major: number, settings: Record<string, string> = {}) {
  const primary = await startOwnedPostgres({ major, settings: { ...SETTINGS, ...settings } });
  await primary.stop();
  await runAsServerUser(primary.binary("pg_resetwal"), ["--epoch=3", primary.directory]);
  await primary.start();
  if (major >= 16) await primary.query("template1", `GRANT EXECUTE ON FUNCTION pg_log_standby_snapshot() TO ${OWNER}`);
  return primary;
}

export function forThisTest(server: TestPostgres) {
  onTestFinished(() => server.destroy());
  return server;
}

export async function startStandby(standbyOf: TestPostgres, options: PostgresOptions = {}) {
  return forThisTest(await startPostgres({ standbyOf, ...options }));
}

/** Null resets a setting. */
export async function configure(server: TestPostgres, settings: Record<string, string | null>) {
  const statements = Object.entries(settings).map(([name, value]) =>
    value === null ? `ALTER SYSTEM RESET ${name};` : `ALTER SYSTEM SET ${name} = '${value}';`,
  );
  await server.psql("postgres", `${statements.join("\n")} SELECT pg_reload_conf();`);
}

export function follow(standby: TestPostgres, primary: TestPostgres) {
  return configure(standby, { primary_conninfo: `host=127.0.0.1 port=${primary.port} user=postgres dbname=postgres` });
}

export async function disconnect(standby: TestPostgres) {
  await configure(standby, { primary_conninfo: "" });
  await until(
    "the receiver ends",
    async () => (await standby.query("postgres", "TABLE pg_stat_wal_receiver")).length === 0,
  );
}

export async function replayed(standby: TestPostgres, primary: TestPostgres) {
  const [{ lsn }] = await primary.query("postgres", "SELECT pg_log_standby_snapshot() AS lsn");
  await primary.query("postgres", "SELECT pg_logical_emit_message(true, 'test', '')");
  await until("the standby replays", async () => {
    return (await standby.query("postgres", "SELECT WHERE pg_last_wal_replay_lsn() >= $1", [lsn])).length;
  });
}

/** The same source, compared with another server. */
export function on(rig: Rig, pair: Pair, server: TestPostgres) {
  return new Pair(rig.engine, pair.name, new Side(server, pair.up.database), pair.down);
}

/** A source that reads from `standby`. Its `up` is the primary's database. */
export async function standbySource(
  rig: Rig,
  primary: TestPostgres,
  standby: TestPostgres,
  { script = ITEMS, ...definition }: Partial<DefinitionInput> & { script?: string } = {},
) {
  const pair = await rig.pair(script, { upstream: primary });
  await replayed(standby, primary);
  await pair.create({ upstream_url: standby.url(pair.name, OWNER), primary_url: pair.up.url, ...definition });
  await pair.wait();
  return pair;
}

export async function expectEqualToPrimary(pair: Pair) {
  await waitForSource(pair.store, pair.name, { relative_to: "primary", timeout_seconds: 60 });
  await pair.expectEqual();
}

export function fails(pair: Pair, code: string) {
  return pair.becomes({ status: "failed", error: { code } });
}

/** Sees that a dry run foretells the recovery and changes nothing. */
export async function recover(pair: Pair, method: string, body: object = {}) {
  const { generation, definition } = await pair.view();
  const plan = await recoverSource(pair.store, pair.name, { ...body, dry_run: true });
  expect(plan.method, plan.reason).toBe(method);
  expect(await pair.view()).toMatchObject({ generation, definition });
  const recovery = await recoverSource(pair.store, pair.name, body);
  expect(recovery.method, recovery.reason).toBe(method);
  await pair.becomes({ status: "running", generation: generation + Number(method === "resnapshot") });
  return recovery;
}

export async function warningCodes(pair: Pair) {
  return (await pair.view()).warnings.map(({ code }) => code);
}
