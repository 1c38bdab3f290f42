import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import type { CutoverRequest } from "../../lib/domain/jobs/cutover";
import type { JobView } from "../../lib/domain/views/view";
import { allowUpstreamWrites } from "../../lib/operations/jobs/allow-upstream-writes";
import { cutOverSource } from "../../lib/operations/jobs/cut-over-source";
import { getJob } from "../../lib/operations/jobs/get-job";
import { getMigration } from "../../lib/operations/jobs/get-migration";
import { verifySource } from "../../lib/operations/jobs/verify-source";
import { deleteSource } from "../../lib/operations/sources/delete-source";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { addTables } from "../../lib/operations/tables/add-tables";
import { OWNER, useRig, type Pair } from "../support/rig";
import { until } from "../support/until";
import { codesOf, follow } from "./mending";

type Job = JobView<"cutover">;

const rig = useRig({ upstream: { major: 14 } });
const table = (name: string) =>
  `CREATE TABLE ${name} (id serial PRIMARY KEY, v int); INSERT INTO ${name} (v) VALUES (1), (2), (3);`;

const start = async (pair: Pair, request: Partial<CutoverRequest>) =>
  (await cutOverSource(pair.store, pair.name, request)).id;
const end = (pair: Pair, id: string) => pair.jobEnd(id) as Promise<Job>;
const cutOver = async (pair: Pair, request: Partial<CutoverRequest>) => end(pair, await start(pair, request));
const blockers = (job: Job) => job.result!.not_carried.filter(({ blocks }) => blocks);
const stepOf = (job: Job, name: string) => job.result?.steps.find(({ step }) => step === name);
const isReadOnly = async (pair: Pair) => (await pair.up.value("SHOW default_transaction_read_only")) === "on";

function expectSafe(job: Job) {
  expect(job, JSON.stringify(job, null, 1)).toMatchObject({ status: "succeeded", result: { safe_to_switch: true } });
}

async function streaming(script: string, definition: Parameters<Pair["create"]>[0] = {}): Promise<Pair> {
  const pair = await (await rig.pair(script)).create(definition);
  await pair.wait();
  return pair;
}

/** Starts a cutover that has passed its checks, and goes on to its pause only once the returned function is called. */
async function holdBeforePause(pair: Pair, request: Partial<CutoverRequest> = {}): Promise<() => Promise<Job>> {
  const lock = await pair.down.session("BEGIN; LOCK tidemark.format IN SHARE MODE");
  const id = await start(pair, { stop_writers: true, ...request });
  await until("the checks are done", async () => (await getJob(pair.store, id)).phase === "prepare_schema");
  return async () => {
    await lock.query("COMMIT");
    return end(pair, id);
  };
}

describe("without the upstream", () => {
  test("a cutover is blocked while that answers, and by all that the destination is known to lack", async () => {
    const names = ["differing", "mended", "drifted", "altered", "refusing"];
    const pair = await streaming(names.map(table).join(""), { schema_changes: "hold" });
    await pair.down.run("DELETE FROM differing WHERE id = 1; DELETE FROM mended WHERE id = 1");
    await pair.jobEnd((await verifySource(pair.store, pair.name, {})).id);
    await pair.refresh(["mended"]);
    await pair.down.run("DELETE FROM drifted WHERE id = 1; ALTER TABLE refusing ADD CONSTRAINT small CHECK (v < 9)");
    await pair.up.run(`UPDATE drifted SET v = 5; INSERT INTO refusing (v) VALUES (9);
      ALTER TABLE altered ADD note text`);
    await pair.tableBecomes("drifted", { drift: 1 });
    for (const name of ["altered", "refusing"]) await pair.tableBecomes(name, { status: "held" });

    const rehearsal = await cutOver(pair, { upstream_lost: true, rehearse: true });
    expect(rehearsal.result).toMatchObject({ ready: false });
    expect(
      blockers(rehearsal)
        // The worker may not have saved the schema yet.
        .filter(({ code }) => code !== "schema_unknown")
        .map(({ code, message }) => `${code} ${message}`)
        .sort(),
    ).toEqual([
      expect.stringMatching(/^known_difference public.differing .*last verification/),
      expect.stringMatching(/^known_difference public.drifted .*1 change found no row/),
      expect.stringMatching(/^table_behind public.altered awaits approval.*note/),
      expect.stringMatching(/^table_behind public.refusing .*small/),
      expect.stringMatching(/^upstream_answers/),
    ]);
    const accept = ["known_difference", "table_behind", "schema_unknown"];
    expect(await cutOver(pair, { upstream_lost: true, accept })).toMatchObject({ error: { code: "not_carried" } });

    await pauseSource(pair.store, pair.name);
    await expect(start(pair, { upstream_lost: true, accept })).rejects.toThrow("still answers");
    const drop =
      "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()";
    await until("the slot is dropped", () => pair.up.query(drop));
    await resumeSource(pair.store, pair.name);
    await pair.becomes({ status: "failed" });
    expect(await cutOver(pair, { upstream_lost: true, accept })).toMatchObject({
      error: { message: expect.stringContaining("still answers") },
    });

    await pair.down.run(blockers(rehearsal).find(({ message }) => message.includes("small"))!.sql!);
    const job = await cutOver(pair, { upstream_lost: true, accept: [...accept, "upstream_answers"] });
    expectSafe(job);
    expect(JSON.stringify(blockers(job))).not.toMatch(/refusing|"request"/);
    expect(await pair.down.value("SELECT count(*)::int FROM refusing")).toBe(4);
  });

  test("each thing that blocks goes once its SQL has run or its request is sent", async () => {
    const names = ["drifted", "altered", "checked", "narrow", "closed", "missing", "triggered"];
    const trigger =
      "CREATE TRIGGER quiet BEFORE UPDATE ON triggered FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();";
    const pair = await streaming(
      `${names.map(table).join("")} ${trigger} CREATE TABLE keyless (); CREATE UNLOGGED TABLE cache (); SELECT lo_create(0)`,
      { schema_changes: "hold", keyless_tables: "append_only", tables: { schemas: ["public"] } },
    );
    onTestFinished(async () => {
      await rig.destination.query("postgres", `REVOKE ALL ON PARAMETER session_replication_role FROM ${OWNER}`);
    });
    // It stores the upstream's schema.
    await cutOver(pair, { rehearse: true });
    await pair.down.run(`DELETE FROM drifted WHERE id = 1; CREATE UNIQUE INDEX once ON checked (v); DROP TABLE missing;
      ALTER TABLE narrow ALTER v TYPE smallint; REVOKE INSERT ON closed FROM ${OWNER}; ${trigger}`);
    await pair.up.run(`UPDATE drifted SET v = 5; ALTER TABLE altered ADD note text; INSERT INTO checked (v) VALUES (1);
      INSERT INTO narrow (v) VALUES (70000); INSERT INTO closed (v) VALUES (4); INSERT INTO missing (v) VALUES (4);
      INSERT INTO triggered (v) VALUES (4)`);
    await pair.tableBecomes("drifted", { drift: 1 });
    for (const name of names.slice(1)) await pair.tableBecomes(name, { status: "held" });

    // No copy can begin while this transaction is open.
    const writer = await pair.up.session("BEGIN; SELECT txid_current()");
    await pair.up.run(`CREATE SCHEMA other; ${table("other.late")}`);
    await addTables(pair.store, pair.name, { tables: ["other.late"] });
    await pair.tableBecomes("other.late", { phase: "snapshot" });

    const rehearse = async () => blockers(await cutOver(pair, { upstream_lost: true, rehearse: true }));
    const items = (await rehearse()).filter(({ code }) => /^(known_difference|table_)/.test(code));
    await writer.query("COMMIT");
    expect(items.map(({ sql, remedy }) => sql ?? remedy!.command).sort()).toEqual([
      'ALTER TABLE "public"."narrow" ALTER "v" TYPE integer;',
      "DROP INDEX public.once;",
      `GRANT INSERT ON "public"."closed" TO ${OWNER};`,
      `GRANT SET ON PARAMETER session_replication_role TO ${OWNER};`,
      expect.stringMatching(`^tidemark approve ${pair.name} \\w+$`),
      `tidemark refresh --wait ${pair.name} public.drifted`,
      `tidemark refresh --wait ${pair.name} public.missing`,
      `tidemark wait ${pair.name} other.late`,
    ]);
    for (const item of items) await (item.sql ? pair.down.query(item.sql) : follow(pair, item));
    await pair.tableBecomes("altered", { status: "streaming" });

    const left = await rehearse();
    expect(codesOf(left)).toEqual(["append_only", "large_objects", "unlogged_rows", "upstream_answers"]);
    for (const { remedy } of left) expect(remedy!.request).toEqual(left[0]!.remedy!.request);
    // The stream makes use of the last grant once it has connected again.
    await pauseSource(pair.store, pair.name);
    await resumeSource(pair.store, pair.name);
    for (const name of names) await pair.tableBecomes(name, { status: "streaming" });
    const job = (await follow(pair, left[0]!)) as Job;
    expectSafe(job);
    expect(blockers(job)).toEqual([]);
  });

  test("a server that turns the role away still answers", async () => {
    const pair = await streaming(table("t"));
    await pair.up.query(`ALTER DATABASE ${pair.name} CONNECTION LIMIT 0`);
    const rehearsal = await cutOver(pair, { upstream_lost: true, rehearse: true });
    await pair.up.query(`ALTER DATABASE ${pair.name} CONNECTION LIMIT -1`);
    expect(blockers(rehearsal)).toContainEqual(expect.objectContaining({ code: "upstream_answers" }));
  });
});

test("sessions and roles that the pause cannot stop block, also one that comes late, unless they are accepted", async () => {
  const pair = await streaming(`${table("t")} CREATE VIEW v AS TABLE t`);
  const connectSuperuser = async () => {
    const client = new pg.Client({ connectionString: rig.upstream.url(pair.name), application_name: "admin" });
    await client.on("error", () => undefined).connect();
    onTestFinished(() => client.end());
  };
  await connectSuperuser();
  await pair.up.query(
    `CREATE ROLE stubborn LOGIN; ALTER ROLE stubborn IN DATABASE ${pair.name} SET default_transaction_read_only = off`,
  );
  const rehearsal = await cutOver(pair, { stop_writers: true, rehearse: true });
  expect(stepOf(rehearsal, "writers")).toMatchObject({ status: "blocked", detail: expect.stringContaining("admin") });
  const codes = blockers(rehearsal).map(({ code }) => code);
  // The destination needs the role only for the sake of its setting, which the last item takes away.
  expect(codes).toEqual(["missing_role", "superuser_sessions", "read_only_overridden"]);
  for (const { sql } of blockers(rehearsal).slice(1)) await pair.up.query(sql!);

  const goOn = await holdBeforePause(pair);
  await connectSuperuser();
  expect(await goOn()).toMatchObject({ error: { code: "cannot_stop_writers" }, result: { not_carried: [] } });
  expect(await isReadOnly(pair)).toBe(false);

  const job = await cutOver(pair, { stop_writers: true, accept: ["superuser_sessions"] });
  expectSafe(job);
  expect(stepOf(job, "writers")?.detail).toContain("will not stop");
});

test.each(["follow", "off"] as const)(
  "with sequences on %s, a rehearsal finds those that cannot be read",
  async (sequences) => {
    const pair = await rig.pair(table("t"));
    await pair.up.query(`CREATE SEQUENCE secret; SELECT setval('secret', 70);
    CREATE SEQUENCE restarted; SELECT setval('restarted', 50, false); GRANT USAGE ON SEQUENCE restarted TO ${OWNER}`);
    await (await pair.create({ sequences })).wait();
    const rehearsal = await cutOver(pair, { rehearse: true });
    const items = blockers(rehearsal).filter(({ code }) => code === "sequence_position");
    expect(items).toMatchObject([{ message: expect.stringContaining("public.secret, public.restarted") }]);
    expect(rehearsal.result).toMatchObject({ ready: false });

    // One is mended as the item says, and the other is accepted.
    const isMended = sequences === "off";
    if (isMended) await pair.up.query(items[0]!.sql!);
    const others = blockers(rehearsal).flatMap(({ code }) => (code === "sequence_position" ? [] : code));
    expectSafe(await cutOver(pair, { accept: isMended ? others : [...others, "sequence_position"] }));
    if (isMended) expect(await pair.down.run("SELECT nextval('secret'), nextval('restarted')")).toBe("71|50\n");
  },
);

test("a rehearsal finds kept rows that the pause could not tell from old versions", async () => {
  const pair = await streaming(
    "CREATE TABLE log AS SELECT generate_series(1, 9) n; CREATE PUBLICATION p FOR TABLE log WITH (publish = 'insert')",
    { publication: "p" },
  );
  await pair.up.run("DELETE FROM log WHERE n > 5; UPDATE log SET n = 0 WHERE n = 1");
  expect(stepOf(await cutOver(pair, { rehearse: true }), "verify")).toMatchObject({
    status: "blocked",
    detail: expect.stringContaining("old versions"),
  });
});

test("an open write transaction is named while it is waited for, and when it has been waited for in vain", async () => {
  const pair = await streaming(table("t"));
  const writer = await pair.up.session("BEGIN; INSERT INTO t (v) VALUES (4)");
  const holder = `process ${(await writer.query("SELECT pg_backend_pid() AS pid")).rows[0].pid} `;
  const named = { code: "waiting_for_transactions", message: expect.stringContaining(holder) };

  const id = await start(pair, { stop_writers: true });
  await until("the step names it", async () =>
    stepOf((await getJob(pair.store, id)) as Job, "verify")?.detail?.includes(holder),
  );
  await pair.becomes({ warnings: [named] });
  expect(await end(pair, id)).toMatchObject({ error: { ...named, hint: "Commit or end them, then start again." } });
  await pair.becomes({ warnings: [] });

  const verification = await verifySource(pair.store, pair.name, {});
  await pair.becomes({ warnings: [named] });
  await writer.query("COMMIT");
  expect(await pair.jobEnd(verification.id)).toMatchObject({ result: { equal: true } });

  await writer.query("BEGIN; ALTER TABLE t ADD note text");
  expect(await cutOver(pair, { stop_writers: true })).toMatchObject({ error: named });
});

describe("two sources on one database", () => {
  async function twoSources(): Promise<[Pair, Pair]> {
    const first = await streaming(`${table("a")} ${table("b")} CREATE VIEW v AS TABLE b`, { tables: ["a"] });
    const second = await rig.pair();
    Object.assign(second, { up: first.up });
    await (await second.create({ tables: ["b"] })).wait();
    expectSafe(await cutOver(first, { stop_writers: true }));
    return [first, second];
  }

  test("one that fails leaves it read-only for the other, and either allows writes for both", async () => {
    const [first, second] = await twoSources();
    const goOn = await holdBeforePause(second);
    await first.up.run("BEGIN READ WRITE; INSERT INTO b (v) VALUES (4); PREPARE TRANSACTION 'late'");
    const { error } = await goOn();
    await first.up.run("SET default_transaction_read_only = off; COMMIT PREPARED 'late'");
    expect(error?.message).toContain(`stays read-only for the cutover of ${first.name}`);
    expect(await isReadOnly(first)).toBe(true);

    expectSafe(await cutOver(second, { stop_writers: true }));
    await allowUpstreamWrites(first.store, first.name);
    expect(await getMigration(second.store, second.name)).toMatchObject({ writers_stopped: false });
    await allowUpstreamWrites(second.store, second.name);
    expect(await isReadOnly(first)).toBe(false);
  });

  test("a deletion says that it stays read-only, or undoes that", async () => {
    const [first, second] = await twoSources();
    const { upstream_read_only } = await deleteSource(first.store, first.name);
    first.isCreated = false;
    expect(await isReadOnly(first)).toBe(true);

    expectSafe(await cutOver(second, { stop_writers: true }));
    expect(await deleteSource(second.store, second.name, { allow_writes: true })).toEqual({
      deleted: second.name,
      left: [],
    });
    second.isCreated = false;
    expect(await isReadOnly(first)).toBe(false);

    await first.up.run(`ALTER DATABASE ${first.name} SET default_transaction_read_only = on`);
    await first.up.run(upstream_read_only!.sql);
    expect(await isReadOnly(first)).toBe(false);
  });
});

test.each([
  ["locked", "the call"],
  ["follow", "the call"],
  ["locked", "a deletion"],
] as const)("%s sequences give no number twice after %s", async (sequences, way) => {
  const pair = await streaming(table("t"), { sequences });
  await pair.up.run("INSERT INTO t VALUES (4, 0), (5, 0)");
  await pair.wait();
  if (way === "a deletion") pair.isCreated = !(await deleteSource(pair.store, pair.name));
  else await pair.down.run(`SELECT tidemark.release_sequences('${pair.name}')`);
  expect(await pair.down.value("INSERT INTO t DEFAULT VALUES RETURNING id")).toBe(6);
});
