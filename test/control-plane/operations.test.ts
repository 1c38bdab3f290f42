import { describe, expect, test } from "vitest";
import { chooseTables } from "../../lib/domain/source/selection";
import { cancelJob } from "../../lib/operations/jobs/cancel-job";
import { cutOverSource } from "../../lib/operations/jobs/cut-over-source";
import { getJob } from "../../lib/operations/jobs/get-job";
import { refreshTables } from "../../lib/operations/jobs/refresh-tables";
import { createWebhook } from "../../lib/operations/monitoring/alerts/webhooks";
import { listEvents } from "../../lib/operations/monitoring/list-events";
import { createSource } from "../../lib/operations/sources/create-source";
import { deleteSource } from "../../lib/operations/sources/delete-source";
import { getSource } from "../../lib/operations/sources/get-source";
import { listSources } from "../../lib/operations/sources/list-sources";
import { matchSource } from "../../lib/operations/sources/match-source";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { recoverSource } from "../../lib/operations/sources/recovery/recover-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { updateSource } from "../../lib/operations/sources/update-source";
import { waitForSource } from "../../lib/operations/sources/wait-for-source";
import { addTables } from "../../lib/operations/tables/add-tables";
import { connectedTables } from "../../lib/operations/tables/connected-tables";
import { listSourceTables, listTables } from "../../lib/operations/tables/list-tables";
import { removeTables } from "../../lib/operations/tables/remove-tables";
import { changeSource, forgetSource, readSourceState } from "../../lib/store/sources/sources";
import { openStore, type Store } from "../../lib/store/store";
import { listWantedWorkers, recordWorkerState } from "../../lib/store/workers/supervision";
import { openWorkerLink } from "../../lib/store/workers/worker-link";
import { startPostgres, type TestPostgres } from "../support/postgres";
import { until } from "../support/until";
import {
  createPair,
  newSecretKey,
  problem,
  refusalOf,
  reportAt,
  useStore,
  type ExportFields,
} from "./control-fixtures";

const SHOP = `
  CREATE TABLE customers (id int PRIMARY KEY);
  CREATE TABLE orders (id int PRIMARY KEY, customer int REFERENCES customers);
  CREATE TABLE "Notes" (id int PRIMARY KEY);
  CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY LIST (id);
  CREATE TABLE parts_1 PARTITION OF parts FOR VALUES IN (1);
  CREATE TABLE parts_2 PARTITION OF parts FOR VALUES IN (2);`;

/** Past any position of the test's server. */
const FAR_AHEAD = "FF/0";

let server: TestPostgres;
let store: Store;
useStore((made) => ({ server, store } = made));

/** No worker runs: a test stores the reports that it needs. */
async function newSource(fields: object = {}, destinationSql = "") {
  const pair = await createPair(server, SHOP, destinationSql);
  const created = await createSource(store, { ...pair.definition, ...fields });
  const link = openWorkerLink(store, created.id);
  const assignment = async () => (await link.readAssignment())!;
  return {
    ...pair,
    created,
    link,
    assignment,
    tables: async () => (await getSource(store, created.name)).exports.map(({ table }) => table),
    report: async (offset: string, exports: ExportFields[]) =>
      link.saveReport(reportAt(offset, exports, { sync_completed: (await assignment()).syncRequested })),
    supervised: async () => (await listWantedWorkers(store)).find(({ sourceId }) => sourceId === created.id),
  };
}

async function dumpStore() {
  const tables = ["sources", "exports", "events", "jobs"];
  return Promise.all(
    tables.map((table) => server.query("store", `SELECT t::text FROM tidemark_store.${table} t ORDER BY 1`)),
  );
}

async function expectRefusal(status: number, code: string, request: () => Promise<unknown>) {
  const before = await dumpStore();
  const refusal = await refusalOf(request());
  expect(refusal).toMatchObject({ status, code });
  expect(await dumpStore()).toEqual(before);
  return refusal;
}

describe("creating a source", () => {
  test("records canonical names and the upstream's identity, and shows its tables at once", async () => {
    const { created, assignment } = await newSource({
      name: "my-shop",
      tables: [" ORDERS", '"Notes"', "public.parts"],
    });
    expect(created).toMatchObject({
      status: "starting",
      upstream: { slot: "tidemark_my_shop", timeline: 1 },
      definition: { tables: ["public.orders", 'public."Notes"', "public.parts"], horizon_guard: "off" },
      exports: ['public."Notes"', "public.orders", "public.parts_1", "public.parts_2"].map((table) => ({
        table,
        status: "pending",
      })),
    });
    const [{ id }] = await server.query("postgres", "SELECT system_identifier::text AS id FROM pg_control_system()");
    expect((await assignment()).upstreamIdentity).toMatchObject({ systemIdentifier: id, isPhysicalReplica: false });
    expect((await newSource({ name: "my_shop" })).created.upstream.slot).toMatch(/^tidemark_my_shop_[0-9a-f]{6}$/);
  });

  test("takes a schema's plain or quoted name", async () => {
    const { definition } = await createPair(server, 'CREATE SCHEMA "Sales"; CREATE SCHEMA "a""b"');
    const created = await createSource(store, { ...definition, tables: { schemas: ["Sales", '"a""b"', "PUBLIC"] } });
    expect(created.definition.tables).toEqual({ schemas: ["Sales", 'a"b', "public"] });
  });

  test("refuses what is malformed, unknown or taken", async () => {
    const { definition, name } = await newSource();
    const other = { ...definition, name: "other" };
    const create = (body: unknown) => () => createSource(store, body);
    await expectRefusal(409, "name_taken", create(definition));
    expect((await expectRefusal(409, "table_owned", create(other))).message).toContain(name);
    expect((await expectRefusal(422, "unknown_table", create({ ...other, tables: ["Notes"] }))).hint).toContain(
      'public."Notes"',
    );
    expect((await expectRefusal(400, "invalid_request", create({ ...other, tabels: [] }))).message).toContain("tabels");
    expect((await expectRefusal(400, "invalid_request", create({ ...other, tables: "orders" }))).message).toContain(
      '"all"',
    );
    await expectRefusal(400, "invalid_request", create([]));
    await expectRefusal(422, "invalid_table_name", create({ ...other, tables: ["a\0"] }));
    await expectRefusal(404, "unknown_source", () => getSource(store, "no\0such"));
  });

  test("gives a destination table to one of several requests at once", async () => {
    const { definition } = await createPair(server, SHOP);
    const outcomes = await Promise.allSettled(
      ["r1", "r2", "r3"].map((name) => createSource(store, { ...definition, name })),
    );
    const codes = outcomes.map((outcome) => (outcome.status === "fulfilled" ? "created" : outcome.reason.problem.code));
    expect(codes.sort()).toEqual(["created", "table_owned", "table_owned"]);
  });

  test("with kept rows answers only once writes are captured", async () => {
    const { definition, name } = await createPair(server, SHOP);
    const creating = createSource(store, { ...definition, tables: ["orders"], existing_rows: "keep" });
    const link = openWorkerLink(store, (await until("it is stored", () => getSource(store, name))).id);
    await link.saveReport(reportAt("0/1", [{ table: "public.orders", status: "pending" }]));
    await link.saveReport(reportAt("0/1", [{ table: "public.orders" }]));
    expect((await creating).exports).toMatchObject([{ status: "streaming" }]);
  });
});

test("a password is in no answer and not in the store, and a lost key can be replaced", async () => {
  const pair = await createPair(server, SHOP);
  const urls = {
    upstream_url: pair.definition.upstream_url.replace("@", ":hunter2up@"),
    destination_url: `${pair.definition.destination_url}?password=hunter2down`,
  };
  const { id, name } = await createSource(store, { name: pair.name, ...urls });
  expect(JSON.stringify([await listSources(store), await listEvents(store, name), await dumpStore()])).not.toContain(
    "hunter2",
  );
  expect((await openWorkerLink(store, id).readAssignment())?.definition).toMatchObject(urls);

  const rekeyed = openStore({ url: server.url("store"), secretKey: newSecretKey() });
  await expect(openWorkerLink(rekeyed, id).readAssignment()).rejects.toMatchObject({
    problem: { code: "secret_key_wrong" },
  });
  await expectRefusal(409, "secret_key_wrong", () => refreshTables(rekeyed, name, { tables: ["orders"] }));
  await updateSource(rekeyed, name, urls);
  expect((await listWantedWorkers(store)).find(({ sourceId }) => sourceId === id)).toMatchObject({ wanted: false });
  expect(await getSource(store, name)).toMatchObject({ status: "failed", error: { code: "secret_key_wrong" } });
  expect((await openWorkerLink(rekeyed, id).readAssignment())?.definition).toMatchObject({
    ...urls,
    primary_url: null,
  });
  await rekeyed.close();
});

test("pause waits for the worker to stop, and resume starts it anew", async () => {
  const { name, created, link, report, supervised } = await newSource();
  await report("0/1", []);
  const pausing = pauseSource(store, name);
  await until("the worker is not wanted", async () => (await supervised())?.wanted === false);
  expect(await link.readAssignment()).toBeNull();
  await recordWorkerState(store, created.id, { status: "stopped" });
  expect(await pausing).toMatchObject({ status: "paused", worker: { status: "stopped" } });
  await expectRefusal(409, "source_paused", () => waitForSource(store, name, {}));

  expect(await resumeSource(store, name)).toMatchObject({ status: "starting" });
  await link.saveReport({ ...reportAt("0/1"), status: "failed", error: problem("slot_missing") });
  await expectRefusal(409, "source_failed", () => waitForSource(store, name, {}));
  await expectRefusal(409, "source_failed", () => refreshTables(store, name, { tables: ["orders"] }));
  expect(await resumeSource(store, name)).toMatchObject({ status: "starting", error: null });
  expect(await supervised()).toMatchObject({ wanted: true, launchRevision: 3 });
});

describe("changing a source", () => {
  test("leaves alone what the request does not name", async () => {
    const { name, created, supervised } = await newSource({
      tables: ["orders"],
      sequences: "off",
      copy_connections: 2,
    });
    const { definition } = await updateSource(store, name, { name, on_table_trouble: "halt" });
    expect(definition).toEqual({ ...created.definition, on_table_trouble: "halt" });
    expect(await supervised()).toMatchObject({ launchRevision: 1 });
    await expectRefusal(422, "immutable_field", () => updateSource(store, name, { name: "renamed" }));
    await expectRefusal(422, "immutable_field", () => updateSource(store, name, { publication: "mine" }));
    await expectRefusal(400, "invalid_request", () => updateSource(store, name, { sequences: "on" }));
  });

  test("takes new addresses of the same databases only, and replaces the worker", async () => {
    const { name, upstream, destination, supervised } = await newSource();
    const other = await createPair(server, SHOP);
    const patch = (body: object) => () => updateSource(store, name, body);
    await expectRefusal(422, "different_upstream", patch({ upstream_url: other.definition.upstream_url }));
    await expectRefusal(422, "different_destination", patch({ destination_url: other.definition.destination_url }));
    await expectRefusal(422, "primary_url", patch({ primary_url: other.definition.upstream_url }));

    const destination_url = server.url(destination).replace("127.0.0.1", "localhost");
    const { definition } = await patch({ upstream_url: server.url(upstream), destination_url })();
    expect(definition).toMatchObject({ upstream: { role: "postgres" }, destination: { host: "localhost" } });
    expect(await supervised()).toMatchObject({ launchRevision: 2 });
  });
});

test("during and after a cutover, only the addresses can be changed", async () => {
  const { name, created, definition } = await newSource({ tables: ["customers", "orders"] });
  const rotate = (password: string) =>
    updateSource(store, name, { upstream_url: `${definition.upstream_url}?password=${password}` });
  const hold = () => updateSource(store, name, { schema_changes: "hold" });
  await cutOverSource(store, name, {});
  for (const request of [
    hold,
    () => addTables(store, name, { tables: ["parts"] }),
    () => removeTables(store, name, { tables: ["public.orders"] }),
    () => matchSource(store, name, { tables: ["customers"] }),
    () => recoverSource(store, name, {}),
  ])
    await expectRefusal(409, "cutover_running", request);
  await rotate("during");

  await server.query("store", "UPDATE tidemark_store.sources SET cutover_stage = 'complete' WHERE id = $1", [
    created.id,
  ]);
  await expectRefusal(409, "source_cut_over", hold);
  expect(await rotate("after")).toMatchObject({ status: "cut_over" });
  expect((await openWorkerLink(store, created.id).readAssignment())?.definition.upstream_url).toContain("after");
  await store.write((db) => forgetSource(db, created.id));
});

test("a webhook's default name does not give its host away", async () => {
  const create = async () => (await createWebhook(store, { url: "http://127.0.0.1:1/hook" })).name;
  expect([await create(), await create()]).toEqual(["webhook-1", "webhook-2"]);
});

describe("choosing tables", () => {
  const candidates = ["customers", "orders", "parts_1", "parts_2", "parts_3"].map((name) => ({
    sqlName: `public.${name}`,
    schema: "public",
    ancestors: name.startsWith("parts") ? [{ sqlName: "public.parts", schema: "public" }] : [],
  }));

  /** What a worker would pick, with a partition that is made later. */
  async function revisions(source: Awaited<ReturnType<typeof newSource>>) {
    const { definition, tableChoices } = await source.assignment();
    const chosen = chooseTables(candidates, definition, tableChoices);
    return Object.fromEntries(chosen.map(({ table, revision }) => [table.sqlName.replace("public.", ""), revision]));
  }

  test("adds and removes without disturbing those that stay", async () => {
    const source = await newSource({ tables: ["orders"] });
    const { name } = source;
    await addTables(store, name, { tables: ["parts_1"] });
    await addTables(store, name, { tables: ["parts"] });
    expect(await revisions(source)).toEqual({ orders: 0, parts_1: 1, parts_2: 2, parts_3: 1 });
    expect(await source.tables()).toEqual(["public.orders", "public.parts_1", "public.parts_2"]);

    expect((await removeTables(store, name, { tables: ["parts"] })).definition.tables).toEqual(["public.orders"]);
    await removeTables(store, name, { tables: ["public.orders"] });
    await addTables(store, name, { tables: ["orders"] });
    expect(await revisions(source)).toEqual({ orders: 5 });
    expect(await source.tables()).toEqual(["public.orders"]);

    await updateSource(store, name, { tables: ["orders", "parts_2", "customers"] });
    expect(await revisions(source)).toEqual({ orders: 5, parts_2: 6, customers: 6 });
    await updateSource(store, name, { tables: ["customers"] });
    expect(await source.tables()).toEqual(["public.customers"]);
  });

  test("knows an export that was renamed by its new name", async () => {
    const { name, upstream, report } = await newSource({ tables: ["orders"] });
    await server.query(upstream, "ALTER TABLE orders RENAME TO sales");
    await report("0/1", [{ table: "public.sales" }]);
    await expectRefusal(409, "already_present", () => addTables(store, name, { tables: ["sales"] }));
    expect((await updateSource(store, name, { tables: ["sales"] })).exports).toMatchObject([{ status: "streaming" }]);
  });

  test("answers a removal once the running worker has let go", async () => {
    const { name, report, assignment } = await newSource({ tables: ["orders"] });
    await report("0/1", [{ table: "public.orders" }]);
    const removing = removeTables(store, name, { tables: ["orders"] });
    await until("the worker is told", async () => "public.orders" in (await assignment()).tableChoices);
    await report("0/2", []);
    expect(await removing).toMatchObject({ offset_committed: "0/2", exports: [] });
  });

  test("refuses the whole of a request with one bad table", async () => {
    const filled = "CREATE TABLE customers (id int PRIMARY KEY); INSERT INTO customers VALUES (1)";
    const { name, assignment } = await newSource({ tables: ["orders"] }, filled);
    const add =
      (...tables: string[]) =>
      () =>
        addTables(store, name, { tables: ["parts_1", ...tables] });
    const remove =
      (...tables: string[]) =>
      () =>
        removeTables(store, name, { tables: ["public.orders", ...tables] });
    await expectRefusal(422, "unknown_table", add("nothing"));
    await expectRefusal(422, "repeated_table", add("public.parts_1"));
    await expectRefusal(409, "already_present", add("orders"));
    await expectRefusal(409, "existing_rows", add("customers"));
    await expectRefusal(409, "existing_rows", () => updateSource(store, name, { tables: "all" }));
    await expectRefusal(422, "unknown_table", remove("nothing"));
    await expectRefusal(422, "repeated_table", remove("public.orders"));
    await expectRefusal(409, "not_an_export", remove("customers"));

    await addTables(store, name, { tables: ["customers"], existing_rows: "merge" });
    expect((await assignment()).tableChoices["public.customers"]).toMatchObject({ existingRows: "merge" });
  });

  test("lists tables with their keys, and which are chosen", async () => {
    const { name, definition } = await newSource({ tables: ["parts"] });
    expect((await listTables(store, { url: definition.upstream_url })).tables).toContainEqual(
      expect.objectContaining({
        table: "public.parts_1",
        partition_of: "public.parts",
        key_columns: ["id"],
        chosen: false,
      }),
    );
    const chosen = (await listSourceTables(store, name)).tables
      .filter((table) => table.chosen)
      .map(({ table }) => table);
    expect(chosen).toEqual(["public.parts", "public.parts_1", "public.parts_2"]);
  });

  test("finds the tables that foreign keys of either side connect", async () => {
    const keys = `CREATE TABLE customers (id int PRIMARY KEY); CREATE TABLE "Notes" (id int PRIMARY KEY REFERENCES customers)`;
    const pair = await createPair(server, SHOP, keys);
    await createSource(store, { ...pair.definition, destination_url: server.url(pair.destination) });
    expect(await connectedTables(store, pair.name, { tables: ["orders"] })).toEqual({
      tables: ['public."Notes"', "public.customers"],
    });
    expect(await connectedTables(store, pair.name, { tables: ["parts"] })).toEqual({ tables: [] });
  });
});

describe("a refresh", () => {
  test("names leaves, shows at once, and ends here if it is cancelled with no worker", async () => {
    const { name, assignment } = await newSource();
    const job = await refreshTables(store, name, { tables: ["parts", "parts_1"] });
    await refreshTables(store, name, { tables: ["orders"], preview: true });
    expect(job).toMatchObject({
      status: "running",
      phase: "queued",
      request: { tables: ["public.parts_1", "public.parts_2"] },
    });
    const refreshing = (await getSource(store, name)).exports.filter((entry) => entry.refreshing);
    expect(refreshing.map(({ table }) => table)).toEqual(job.request.tables);
    await expectRefusal(409, "refresh_running", () => refreshTables(store, name, { tables: ["parts_2"] }));
    await expectRefusal(409, "refresh_running", () => removeTables(store, name, { tables: ["parts"] }));

    expect(await cancelJob(store, job.id)).toMatchObject({ status: "failed", error: { code: "cancelled" } });
    expect((await assignment()).jobs).toMatchObject([{ request: { preview: true } }]);
  });

  test("is left for a running worker to cancel, and never changes once it has ended", async () => {
    const { name, link, report, assignment } = await newSource();
    await report("0/1", [{ table: "public.orders" }]);
    const { id } = await refreshTables(store, name, { tables: ["orders"] });
    expect(await cancelJob(store, id)).toMatchObject({ status: "running", cancel_requested: true });
    expect((await assignment()).jobs).toMatchObject([{ id, cancelRequested: true }]);

    const result = { preview: false, inserted: 1, updated: 0, deleted: 0, tables: [] };
    await link.updateJob(id, { status: "succeeded", result });
    await link.updateJob(id, { status: "running", phase: "copy" });
    expect(await getJob(store, id)).toMatchObject({ source: name, status: "succeeded", phase: null, result });
    await expectRefusal(409, "job_ended", () => cancelJob(store, id));
    await expectRefusal(404, "unknown_job", () => getJob(store, "7"));
  });

  test("is refused in the request for whatever can be known then", async () => {
    const { name, created, upstream, destination } = await newSource({ tables: ["orders", "customers", "parts"] });
    const refresh =
      (...tables: string[]) =>
      () =>
        refreshTables(store, name, { tables });
    await expectRefusal(400, "invalid_request", refresh());
    await expectRefusal(422, "unknown_table", refresh("orders", "nothing"));
    await expectRefusal(422, "repeated_table", refresh("orders", "Orders"));
    await expectRefusal(409, "not_an_export", refresh('"Notes"'));

    await server.query(upstream, `DROP TABLE parts_2; REVOKE SELECT ON parts_1 FROM ${name}`);
    await expectRefusal(409, "table_dropped", refresh("parts_2"));
    await expectRefusal(422, "table_privileges", refresh("parts_1"));

    await server.query(
      destination,
      `SET ROLE ${name}; CREATE TABLE customers (id int PRIMARY KEY); REVOKE DELETE ON customers FROM ${name};
       CREATE TABLE orders (id int PRIMARY KEY, customer int REFERENCES customers)`,
    );
    expect((await expectRefusal(422, "destination_privileges", refresh("customers"))).hint).toContain("GRANT DELETE");
    await expectRefusal(422, "destination_triggers", refresh("orders"));

    await server.query("store", "UPDATE tidemark_store.sources SET cutover_stage = 'complete' WHERE id = $1", [
      created.id,
    ]);
    await expectRefusal(409, "source_cut_over", refresh("orders"));
  });
});

describe("wait", () => {
  const orders = { table: "public.orders" };
  const leaf = { table: "public.parts_1" };

  /** Answers the wait's sync request with one report. */
  async function waitAgainst(
    source: Awaited<ReturnType<typeof newSource>>,
    offset: string,
    exports: ExportFields[],
    body = {},
  ) {
    const before = (await source.assignment()).syncRequested;
    const giveUp = new AbortController();
    const outcome = waitForSource(store, source.name, { timeout_seconds: 60, ...body }, giveUp.signal).then(
      (answer) => ({ status: 200, ...answer }),
      (error: unknown) => refusalOf(Promise.reject(error as Error)),
    );
    await until("a sync is requested", async () => (await source.assignment()).syncRequested > before);
    await source.report(offset, exports);
    // An aborted wait looks once more, and then answers as at its timeout.
    giveUp.abort();
    return outcome;
  }

  test("needs a report made after the request, whatever the offset", async () => {
    const source = await newSource();
    await source.report(FAR_AHEAD, [orders]);
    expect(await refusalOf(waitForSource(store, source.name, { timeout_seconds: 0.5 }))).toMatchObject({ status: 408 });
    expect(await waitAgainst(source, FAR_AHEAD, [orders, { ...leaf, status: "dropped" }])).toEqual({
      status: 200,
      offset: expect.stringMatching(/^0\//),
      relative_to: "primary",
      inserts_only: [],
    });
  });

  test("says what it is still waiting for", async () => {
    const source = await newSource();
    const expectTimeout = async (awaited: string, offset: string, exports: ExportFields[]) => {
      expect(await waitAgainst(source, offset, exports)).toMatchObject({
        status: 408,
        message: expect.stringContaining(awaited),
      });
    };
    await expectTimeout("the stream", "0/1", [orders]);
    await expectTimeout("public.orders (at 0/1)", FAR_AHEAD, [{ ...orders, offset_committed: "0/1" }]);
    await expectTimeout("public.orders (pending)", FAR_AHEAD, [{ ...orders, status: "pending" }]);
    await expectTimeout("The cause of locked", FAR_AHEAD, [{ ...orders, status: "held", error: problem("locked") }]);
    await refreshTables(store, source.name, { tables: ["orders"] });
    await expectTimeout("public.orders (refreshing)", FAR_AHEAD, [{ ...orders, status: "failed" }]);
  });

  test("refuses for a table that cannot catch up, unless it is left out", async () => {
    const source = await newSource();
    const changed = { ...leaf, status: "held", error: problem("schema_changed") } as const;
    expect(await waitAgainst(source, FAR_AHEAD, [orders, changed])).toMatchObject({ status: 409, code: "table_held" });
    const exports = [orders, { ...leaf, status: "failed" } as const];
    expect(await waitAgainst(source, FAR_AHEAD, exports, { tables: ["parts"] })).toMatchObject({
      status: 409,
      code: "table_failed",
    });
    expect(await waitAgainst(source, FAR_AHEAD, exports, { tables: ["orders"] })).toMatchObject({ status: 200 });
    expect(await waitAgainst(source, FAR_AHEAD, exports, { tables: ["customers"] })).toMatchObject({
      code: "not_an_export",
    });
    await expectRefusal(422, "unknown_table", () => waitForSource(store, source.name, { tables: ["nothing"] }));
  });

  test("keeps trying an upstream that is down", async () => {
    const source = await newSource();
    await server.query("postgres", `ALTER DATABASE ${source.upstream} ALLOW_CONNECTIONS false`);
    const { status, message } = await refusalOf(waitForSource(store, source.name, { timeout_seconds: 0.5 }));
    expect([status, message]).toEqual([408, expect.stringContaining("the upstream to answer")]);
    const outcome = waitAgainst(source, FAR_AHEAD, [orders]);
    await server.query("postgres", `ALTER DATABASE ${source.upstream} ALLOW_CONNECTIONS true`);
    expect(await outcome).toMatchObject({ status: 200 });
  });
});

describe("deleting a source", () => {
  async function sourceWithSlot() {
    const source = await newSource();
    const { slot } = source.created.upstream;
    await server.query(source.upstream, `SET ROLE ${source.name}; CREATE PUBLICATION ${slot}_inserts`);
    await server.query(source.upstream, "SELECT pg_create_logical_replication_slot($1, 'pgoutput')", [slot]);
    const traces = `SELECT pubname FROM pg_publication UNION ALL SELECT slot_name FROM pg_replication_slots WHERE slot_name = $1`;
    return { ...source, slot, traces: () => server.query(source.upstream, traces, [slot]) };
  }

  test("stops the worker first, then leaves nothing", async () => {
    const { name, created, report, supervised, traces } = await sourceWithSlot();
    await report("0/1", []);
    const deleting = deleteSource(store, name, {});
    await until("the worker is not wanted", async () => (await supervised())?.wanted === false);
    expect(await traces()).toHaveLength(2);
    await recordWorkerState(store, created.id, { status: "stopped" });
    expect(await deleting).toEqual({ deleted: name, left: [] });
    expect(await traces()).toEqual([]);
    await expectRefusal(404, "unknown_source", () => deleteSource(store, name, {}));
  });

  test("leaves it paused, with an event, if the request dies", async () => {
    const { name, created, supervised } = await newSource();
    await store.write((db) => changeSource(db, created.id, { intent: "delete" }));
    await supervised();
    expect(await store.read((db) => readSourceState(db, created.id))).toMatchObject({ intent: "pause" });
    expect(JSON.stringify(await listEvents(store, name))).toContain("was interrupted");
    await deleteSource(store, name, {});
  });

  test("changes nothing while a server is out of reach, unless it is forced", async () => {
    const { name, destination, traces } = await sourceWithSlot();
    await server.query("postgres", `DROP DATABASE ${destination} WITH (FORCE)`);
    await expectRefusal(409, "cleanup_failed", () => deleteSource(store, name, {}));
    expect(await traces()).toHaveLength(2);
    expect((await deleteSource(store, name, { force: true })).left).toEqual([expect.stringContaining("destination")]);
    expect(await traces()).toEqual([]);
  });

  test("follows a standby: waits relative to either server, and cleans it after a promotion", async () => {
    const primary = await startPostgres();
    const { name, upstream, definition } = await createPair(primary);
    await primary.query(upstream, `SET ROLE ${name}; CREATE PUBLICATION later`);
    const standby = await startPostgres({ standbyOf: primary });
    try {
      const created = await createSource(store, {
        name,
        upstream_url: standby.url(upstream, name),
        primary_url: definition.upstream_url,
        destination_url: (await createPair(server)).definition.destination_url,
      });
      const wait = (relative_to: string) => waitForSource(store, name, { relative_to, timeout_seconds: 60 });
      const link = openWorkerLink(store, created.id);
      // One at a time, as a worker's are: an answer to an earlier request must not overwrite a later one.
      let reports = Promise.resolve();
      const stop = link.watch(() => {
        reports = reports.then(async () => {
          const { syncRequested } = (await link.readAssignment())!;
          await link.saveReport(reportAt(FAR_AHEAD, [], { sync_completed: syncRequested }));
        });
      });
      expect([await wait("upstream"), await wait("primary")]).toMatchObject([
        { relative_to: "standby" },
        { relative_to: "primary" },
      ]);
      stop();
      await reports;
      await recordWorkerState(store, created.id, { status: "stopped" });

      await primary.stop();
      await standby.promote();
      await standby.query(upstream, `ALTER PUBLICATION later RENAME TO ${created.upstream.slot}_inserts`);
      expect(await deleteSource(store, name, {})).toEqual({ deleted: name, left: [] });
      expect(await standby.query(upstream, "SELECT FROM pg_publication")).toEqual([]);
    } finally {
      await Promise.all([primary.destroy(), standby.destroy()]);
    }
  });

  test("keeps the source, and names what it could not remove", async () => {
    const { name, upstream, slot, supervised, traces } = await sourceWithSlot();
    await server.query(upstream, `ALTER PUBLICATION ${slot}_inserts OWNER TO postgres`);
    await expectRefusal(409, "cleanup_failed", () => deleteSource(store, name, {}));
    expect(await traces()).toHaveLength(2);

    await server.query(
      upstream,
      `ALTER PUBLICATION ${slot}_inserts OWNER TO ${name};
       CREATE FUNCTION forbid() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no DDL today'; END $$;
       CREATE EVENT TRIGGER forbid ON ddl_command_start EXECUTE FUNCTION forbid()`,
    );
    expect(await refusalOf(deleteSource(store, name, {}))).toMatchObject({
      status: 409,
      message: expect.stringContaining(`${slot}_inserts`),
    });
    expect(await supervised()).toMatchObject({ wanted: true });
  });
});
