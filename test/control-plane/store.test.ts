import { describe, expect, test } from "vitest";
import { openBrowserSession, viewerOfSession } from "../../lib/operations/access/authenticate";
import { checkHealth } from "../../lib/operations/monitoring/check-health";
import { getHistory } from "../../lib/operations/monitoring/get-history";
import { listEvents } from "../../lib/operations/monitoring/list-events";
import { createSource } from "../../lib/operations/sources/create-source";
import { getSource } from "../../lib/operations/sources/get-source";
import { ENDED_JOBS_PER_SOURCE_MAX, insertJob, updateRunningJobs } from "../../lib/store/jobs/jobs";
import { migrateStore } from "../../lib/store/migrate";
import { HISTORY_SECONDS_MAX, thinSamples } from "../../lib/store/reports/samples";
import { EVENTS_PER_SOURCE_MAX } from "../../lib/store/sources/events";
import { requestSync } from "../../lib/store/sources/sources";
import { openStore, type Store } from "../../lib/store/store";
import { holdSupervisorLock, listWantedWorkers, recordWorkerState } from "../../lib/store/workers/supervision";
import { openWorkerLink } from "../../lib/store/workers/worker-link";
import type { TestPostgres } from "../support/postgres";
import { until } from "../support/until";
import { createPair, createStore, MIGRATIONS, newSecretKey, problem, reportAt, useStore } from "./control-fixtures";

let server: TestPostgres;
let store: Store;
useStore((made) => ({ server, store } = made));

async function newSource() {
  const { id, name } = await createSource(store, (await createPair(server)).definition);
  return { id, name, link: openWorkerLink(store, id), view: () => getSource(store, name) };
}

async function count(table: string, sourceId: string, condition = "true") {
  const sql = `SELECT count(*)::int FROM tidemark_store.${table} WHERE source_id = $1 AND ${condition}`;
  return (await server.query("store", sql, [sourceId]))[0].count;
}

describe("migration", () => {
  test("may run twice at once, and keeps to its own schema", async () => {
    const other = openStore({ url: await server.createDatabase("twice"), secretKey: newSecretKey() });
    expect(await checkHealth(other)).toEqual({ status: "unavailable" });
    await Promise.all([migrateStore(other, MIGRATIONS), migrateStore(other, MIGRATIONS)]);
    expect(await checkHealth(other)).toEqual({ status: "ok" });
    await other.close();
    expect(await server.query("twice", "SELECT DISTINCT schemaname FROM pg_stat_user_tables")).toEqual([
      { schemaname: "tidemark_store" },
    ]);
  });

  test("refuses a store that a newer version wrote", async () => {
    const newer = await createStore(server, "newer");
    await server.query("newer", "INSERT INTO tidemark_store.migrations (hash, created_at) VALUES ('', 9e15)");
    await expect(migrateStore(newer, MIGRATIONS)).rejects.toMatchObject({ problem: { code: "store_too_new" } });
    await newer.close();
  });
});

describe("the regression alarm", () => {
  const [a, b] = [{ table: "public.a" }, { table: "public.b" }];

  test("stores, counts and logs a lower offset that a later run reports", async () => {
    const { id, name, link, view } = await newSource();
    expect(await link.saveReport(reportAt("0/F0", [a, b]))).toEqual([]);
    expect(await link.saveReport(reportAt("0/100", [a, b]))).toEqual([]);

    const wrongSeed = reportAt("0/100", [a, { ...b, status: "held", offset_committed: "0/F0" }]);
    expect(await openWorkerLink(store, id).saveReport(wrongSeed)).toEqual([
      { table: "public.b", from: "0/100", to: "0/F0" },
    ]);
    expect(await view()).toMatchObject({
      offset_regressions: 1,
      exports: [
        { offset_committed: "0/100", offset_regressions: 0 },
        { offset_committed: "0/F0", offset_regressions: 1 },
      ],
    });
    expect((await listEvents(store, name)).events[0]).toMatchObject({
      level: "error",
      table: "public.b",
      message: expect.stringContaining("offset_committed erroneously regressed"),
    });
  });

  test("sees streaming exports go back with the source, and one that rejoins it from further ahead", async () => {
    const { link, view } = await newSource();
    await link.saveReport(reportAt("1/0", [a, { ...b, status: "catching_up", offset_committed: "2/0" }]));
    expect(await link.saveReport(reportAt("1/0", [a, b]))).toEqual([{ table: "public.b", from: "2/0", to: "1/0" }]);
    const regressions = await link.saveReport(reportAt("0/FFFFFFFF", [a, b]));
    expect(regressions.map(({ table }) => table)).toEqual([null, "public.a", "public.b"]);
    expect(await view()).toMatchObject({ offset_committed: "0/FFFFFFFF", offset_regressions: 4 });
  });

  test("is silent for a new generation, a table added again, and a replaced worker that wakes up", async () => {
    const { id, link, view } = await newSource();
    await link.saveReport(reportAt("5/0", [a]));
    await link.saveReport(reportAt("1/0", [a], { generation: 2 }));
    await link.saveReport(
      reportAt("1/0", [{ ...a, id: "again", status: "pending", offset_committed: "0/1" }], { generation: 2 }),
    );
    await openWorkerLink(store, id).saveReport(reportAt("2/0", [], { generation: 2 }));
    await link.saveReport({ ...reportAt("1/0", [], { generation: 2 }), status: "failed", error: problem("fenced") });
    expect(await view()).toMatchObject({ status: "running", offset_committed: "2/0", offset_regressions: 0 });
  });
});

describe("reports", () => {
  test("add up their counters over runs, and leave progress standing when they have none", async () => {
    const { id, link, view } = await newSource();
    const counted = (updates_committed: number) =>
      reportAt("0/10", [{ table: "public.a", updates_committed }], { updates_committed });
    await link.saveReport(counted(3));
    await link.saveReport(counted(5));
    const next = openWorkerLink(store, id);
    await next.saveReport({
      ...counted(0),
      status: "stalled",
      error: { ...problem("odd"), message: "\0\ud800" },
      progress: null,
    });
    expect(await view()).toMatchObject({ status: "stalled", offset_committed: "0/10", updates_committed: 5 });
    await next.saveReport(counted(1));
    await next.saveReport(counted(2));
    expect(await view()).toMatchObject({ updates_committed: 7, exports: [{ updates_committed: 7 }] });
    expect((await next.readAssignment())?.lastReported).toEqual({ generation: 1, offset: "0/10" });
  });

  test("that say nothing new are renewed with a sample, until another writes the source or a job runs", async () => {
    const { id, link, view } = await newSource();
    const report = (lag_bytes = 0) => link.saveReport(reportAt("0/10", [{ table: "public.a" }], { lag_bytes }));
    const isRenewed = async (lag_bytes?: number) => {
      const before = link.savedReportCount();
      await report(lag_bytes);
      return link.savedReportCount() === before;
    };
    await report();
    await report();
    await server.query("store", "DELETE FROM tidemark_store.samples WHERE source_id = $1", [id]);
    const reportedAt = "SELECT reported_at::text FROM tidemark_store.sources WHERE id = $1";
    const earlier = await server.query("store", reportedAt, [id]);
    expect(await isRenewed()).toBe(true);
    expect(await server.query("store", reportedAt, [id])).not.toEqual(earlier);
    expect(await count("samples", id, "table_name = '' AND figures ->> 'offset_committed' = '0/10'")).toBe(1);

    expect([await isRenewed(7), await isRenewed(7)]).toEqual([false, true]);
    expect(await view()).toMatchObject({ lag_bytes: 7 });
    await store.write((db) => requestSync(db, id));
    expect([await isRenewed(7), await isRenewed(7)]).toEqual([false, true]);
    await link.saveReport(reportAt("0/10", [{ table: "public.a", drift: 1 }], { lag_bytes: 7 }));
    expect(await view()).toMatchObject({ exports: [{ drift: 1 }] });
    await report();
    await report();
    await store.write((db) => insertJob(db, id, "refresh", { tables: [], preview: false }));
    expect(await isRenewed()).toBe(false);
  });

  test("write only the exports that changed, of 5,000", async () => {
    const { id, link, view } = await newSource();
    const tables = Array.from({ length: 5000 }, (_, n) => ({ table: `public.t${n}` }));
    await link.saveReport(reportAt("0/10", tables));
    await link.saveReport(reportAt("0/20", [{ table: "public.t0", updates_committed: 1 }, ...tables.slice(1)]));
    await openWorkerLink(store, id).saveReport(reportAt("0/30", tables, { lag_bytes: 7 }));

    const byWrite =
      "SELECT count(*)::int FROM tidemark_store.exports WHERE source_id = $1 GROUP BY xmin::text ORDER BY 1";
    expect(await server.query("store", byWrite, [id])).toEqual([{ count: 1 }, { count: 4999 }]);
    expect(await count("samples", id, "table_name = 'public.t1'")).toBe(1);
    expect((await view()).exports.filter((e) => e.offset_committed === "0/30" && e.lag_bytes === 7)).toHaveLength(5000);
  });

  test("count only while the worker lives", async () => {
    const { id, link, view } = await newSource();
    await link.saveReport(reportAt("0/10"));
    expect(await view()).toMatchObject({ status: "running", worker: { status: "ready", pid: 4321 } });

    await server.query(
      "store",
      "UPDATE tidemark_store.sources SET worker_seen_at = now() - '1 min'::interval WHERE id = $1",
      [id],
    );
    expect(await view()).toMatchObject({
      status: "stalled",
      error: { code: "worker_silent" },
      worker: { status: "silent" },
    });
    await recordWorkerState(store, id, { status: "crashed", detail: "SIGKILL" });
    expect(await view()).toMatchObject({ status: "stalled", worker: { status: "crashed", pid: null, restarts: 1 } });
    await recordWorkerState(store, id, { status: "starting", pid: 77 });
    expect(await view()).toMatchObject({ status: "starting", error: null, worker: { status: "starting", pid: 77 } });
  });

  test("of a failure end the source's jobs and its worker, with no crash counted", async () => {
    const { id, link, view } = await newSource();
    await store.write((db) => insertJob(db, id, "refresh", { tables: [], preview: false }));
    await link.saveReport({ ...reportAt("0/10"), status: "failed", error: problem("slot_missing") });
    await recordWorkerState(store, id, { status: "crashed" });
    expect(await view()).toMatchObject({
      status: "failed",
      worker: { status: "stopped", restarts: 0 },
      jobs: [{ status: "failed", error: { code: "slot_missing" } }],
    });
    expect(await listWantedWorkers(store)).toContainEqual(expect.objectContaining({ sourceId: id, wanted: false }));
  });
});

test("events and ended jobs are bounded", async () => {
  const { id, name, link } = await newSource();
  const event = (n: number) => ({ level: "info", code: "test", message: String(n) }) as const;
  await link.addEvents(Array.from({ length: EVENTS_PER_SOURCE_MAX }, (_, n) => event(n)));
  await link.addEvents([event(-1), event(-2)]);
  expect(await count("events", id)).toBe(EVENTS_PER_SOURCE_MAX);
  const [newest] = (await listEvents(store, name, { limit: "1" })).events;
  expect((await listEvents(store, name, { limit: 1, before: newest!.id })).events).toMatchObject([event(-1)]);

  await store.write(async (db) => {
    for (let n = 0; n < ENDED_JOBS_PER_SOURCE_MAX + 5; n++)
      await insertJob(db, id, "refresh", { tables: [], preview: false });
    await updateRunningJobs(db, id, { status: "failed", error: problem("test") });
    await insertJob(db, id, "refresh", { tables: [], preview: false });
  });
  expect(await count("jobs", id)).toBe(ENDED_JOBS_PER_SOURCE_MAX + 1);
});

describe("history", () => {
  /** Writes samples at the ages that `series` gives. Each one's `updates_committed` is its own second. */
  async function backfill(sourceId: string, table: string, series: string) {
    await server.query(
      "store",
      `INSERT INTO tidemark_store.samples
       SELECT $1, $2, second, json_build_object('updates_committed', second, 'offset_committed', '0/' || to_hex(second), 'position', NULL)
       FROM ${series} age, LATERAL (SELECT floor(extract(epoch FROM now()))::bigint - age AS second) s ON CONFLICT DO NOTHING`,
      [sourceId, table],
    );
  }

  test("shows a table from its first report until it is removed", async () => {
    const { name, link } = await newSource();
    const history = async () => (await getHistory(store, name, { tables: "public.a" })).points;
    await link.saveReport(reportAt("0/10", [{ table: "public.a", snapshot_records_staged: 4 }]));
    await until("a later second has a sample", async () => {
      await link.saveReport(reportAt("0/20", [{ table: "public.a", snapshot_records_staged: 4 }]));
      return (await history()).length > 1;
    });
    expect((await history()).at(-1)).toMatchObject({
      source: { offset_committed: "0/20", snapshot_records_staged: 4 },
      exports: { "public.a": { offset_committed: "0/20", snapshot_records_staged: 4 } },
    });
    await link.saveReport(reportAt("0/30"));
    const points = await history();
    expect([points[0]!.exports["public.a"]?.snapshot_records_staged, points.at(-1)!.exports]).toEqual([4, {}]);
  });

  test("is thinned with age, and still shows each gap and each idle table", async () => {
    const { id, name } = await newSource();
    await backfill(id, "", "generate_series(0, 100)");
    await backfill(id, "", "generate_series(200, 10000)");
    await backfill(id, "", `generate_series(10000, ${HISTORY_SECONDS_MAX + 50_000}, 20)`);
    await backfill(
      id,
      "public.idle",
      `generate_series(${HISTORY_SECONDS_MAX + 40_000}, ${HISTORY_SECONDS_MAX + 50_000}, 1000)`,
    );
    await store.write((db) => thinSamples(db, id));

    expect(await count("samples", id, "table_name = ''")).toBeLessThan(3500);
    expect(await count("samples", id, "table_name = 'public.idle'")).toBe(1);
    expect(await count("samples", id, `second < extract(epoch FROM now()) - ${HISTORY_SECONDS_MAX + 1000}`)).toBe(1);

    const recent = await getHistory(store, name, { seconds: 400 });
    expect(recent.step_seconds).toBe(1);
    expect(recent.points.filter(({ source }) => source === null)).toHaveLength(1);

    const week = await getHistory(store, name, { seconds: HISTORY_SECONDS_MAX, tables: ["public.idle"] });
    expect(week.points.length).toBeGreaterThan(500);
    expect(week.points.length).toBeLessThanOrEqual(600);
    for (const { source, exports } of week.points)
      expect(exports["public.idle"]!.offset_committed).toBe(source!.offset_committed);

    const thinned = await getHistory(store, name, {
      seconds: 3600,
      until: new Date(Date.now() - 5_400_000).toISOString(),
    });
    expect(thinned.points.length).toBeGreaterThan(200);
    expect(thinned.points.filter(({ source }) => source === null)).toEqual([]);
  });

  test("keeps of twenty minutes ever fewer samples as hours and days pass, each the last of its step", async () => {
    const { id, name } = await newSource();
    const [hour, day] = [3600, 86_400];
    let end = Math.floor(Date.now() / 600_000) * 600 - 1200;
    const firstEnd = end;
    await server.query(
      "store",
      `INSERT INTO tidemark_store.samples
       SELECT $1, name, second, json_build_object('updates_committed', second, 'position', NULL)
       FROM generate_series($2::bigint - 1200, $2::bigint - 1) second, unnest('{"",public.a}'::text[]) name`,
      [id, end],
    );
    async function historyAfter(seconds: number) {
      end -= seconds;
      await server.query("store", "UPDATE tidemark_store.samples SET second = second - $2 WHERE source_id = $1", [
        id,
        seconds,
      ]);
      await store.write((db) => thinSamples(db, id));
      const until = new Date((end - 1) * 1000).toISOString();
      return getHistory(store, name, { seconds: 1200, until, tables: ["public.a"] });
    }

    for (const [passed, step] of [
      [hour, 10],
      [2 * hour, 60],
      [20 * hour, 60],
      [hour, 600],
      [5 * day, 600],
    ] as const) {
      const { step_seconds, points } = await historyAfter(passed);
      const lastOfSteps = Array.from({ length: 1200 / step }, (_, at) => firstEnd - 1201 + (at + 1) * step);
      expect([step_seconds, await count("samples", id)]).toEqual([step, 2 * lastOfSteps.length]);
      expect(points.map(({ source }) => source?.updates_committed)).toEqual(lastOfSteps);
      expect(points.map(({ exports }) => exports["public.a"]?.updates_committed)).toEqual(lastOfSteps);
    }
    expect((await historyAfter(day)).points).toEqual([]);
    expect(await count("samples", id), "the table's last, which still holds").toBe(1);
  });

  test("gives up the oldest samples of exports at its bound, and shows nothing in their place", async () => {
    const { id, name } = await newSource();
    for (const table of ["public.a", "public.b", ""]) await backfill(id, table, "generate_series(0, 200)");
    await backfill(id, "public.idle", "generate_series(250, 250)");
    await store.write((db) => thinSamples(db, id, 100));

    expect(await count("samples", id, "table_name <> ''")).toBeLessThanOrEqual(103);
    const { points } = await getHistory(store, name, { tables: ["public.a", "public.idle"] });
    expect(points).toHaveLength(201);
    expect(points[0]!.exports).toEqual({});
    expect(Object.keys(points.at(-1)!.exports).sort()).toEqual(["public.a", "public.idle"]);
  });
});

test("a sign-in ends seven days after it began, however much it is used, and is then cleared away", async () => {
  const secrets = { token: "the built-in token", secretKey: newSecretKey() };
  const signIn = () => openBrowserSession(store, secrets, { token: secrets.token, address: "127.0.0.1" });
  const cookie = (await signIn())!;
  async function viewerAfter(passed: string) {
    await server.query("store", "UPDATE tidemark_store.browser_sessions SET expires_at = expires_at - $1::interval", [
      passed,
    ]);
    return (await viewerOfSession(store, secrets, cookie))?.name;
  }
  expect([await viewerAfter("72 h"), await viewerAfter("95 h 50 min"), await viewerAfter("10 min")]).toEqual([
    "admin",
    "admin",
    undefined,
  ]);
  await signIn();
  expect(await server.query("store", "SELECT FROM tidemark_store.browser_sessions")).toHaveLength(1);
});

test("one supervisor holds the lock at a time", async () => {
  const first = await holdSupervisorLock(store, new AbortController().signal);
  await expect(holdSupervisorLock(store, AbortSignal.timeout(500))).rejects.toThrow();
  const second = holdSupervisorLock(store, new AbortController().signal);
  await first.release();
  await (await second).release();
});

test("a restart of the store's server loses the lock, but no watcher and no link", async () => {
  const { id, link, view } = await newSource();
  const lock = await holdSupervisorLock(store, new AbortController().signal);
  let changes = 0;
  const stop = link.watch(() => changes++);
  await until("the watcher listens", () => changes === 1);
  await link.saveReport(reportAt("0/10"));

  await server.restart();
  await until("the watcher listens again", () => changes === 2);
  expect(lock.lost.aborted).toBe(true);
  await store.write((db) => requestSync(db, id));
  await until("the watcher hears of the request", () => changes === 3);
  await link.saveReport(reportAt("0/20"));
  expect(await view()).toMatchObject({ offset_committed: "0/20" });
  stop();
});
