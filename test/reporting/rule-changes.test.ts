import { expect, onTestFinished, test } from "vitest";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { recoverSource } from "../../lib/operations/sources/recovery/recover-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { updateSource } from "../../lib/operations/sources/update-source";
import { approveSchemaChange } from "../../lib/operations/tables/approve-schema-change";
import { listSchemaChanges } from "../../lib/operations/tables/list-schema-changes";
import { startOwnedPostgres, useRig, type Pair } from "../support/rig";
import { until } from "../support/until";
import { columnsOf, expectVerified, refreshesOf, useWires } from "./wire";

const wired = useWires();
const rig = useRig();

const USERS = `CREATE TABLE users (id int PRIMARY KEY, ssn varchar(40), note varchar(40), pin text);
  INSERT INTO users VALUES (1, 'SECRET', 'Visible', 'SECRET'); CREATE TABLE other (id int PRIMARY KEY);`;
const RULE = { table: "users", columns: { ssn: "hash", pin: "omit" } } as const;

/** So that the stream meets the changes long after the catalog has moved on. */
async function whilePaused(pair: Pair, script: string): Promise<void> {
  await pauseSource(pair.store, pair.name);
  await pair.up.run(script);
  await resumeSource(pair.store, pair.name);
}

test("a mask follows its column in place, and a new column waits for the rule", async () => {
  const pair = await rig.pair(USERS);
  const wire = await wired(rig, pair, { table_rules: [RULE] });
  await pair.wait();
  for (const script of [
    "ALTER TABLE users ADD card text DEFAULT 'SECRET'; INSERT INTO users VALUES (2, 'SECRET', 'Visible', 'SECRET', 'SECRET')",
    "ALTER TABLE users RENAME ssn TO tax_id; INSERT INTO users VALUES (3, 'SECRET', 'Visible', 'SECRET')",
    "ALTER TABLE users ALTER tax_id TYPE text; ALTER TABLE users RENAME TO people; UPDATE people SET tax_id = 'SECRET 2'",
    "ALTER TABLE people DROP pin; INSERT INTO people VALUES (4, 'SECRET', 'Visible')",
  ]) {
    await pair.up.run(script);
    await expectVerified(pair);
  }
  expect(await refreshesOf(pair)).toEqual([]);
  expect(await columnsOf(pair, "people")).toBe("id tax_id note");
  expect(await pair.table("people")).toMatchObject({
    warnings: [{ code: "new_columns" }],
    arrival: { new_columns: ["card"] },
  });

  await updateSource(pair.store, pair.name, { table_rules: [{ ...RULE, columns: { ...RULE.columns, card: "hash" } }] });
  await expectVerified(pair);
  expect(await columnsOf(pair, "people")).toBe("id tax_id note card");
  expect([(await pair.table("people")).warnings, await refreshesOf(pair)]).toEqual([[], ["public.people"]]);

  await pair.up.run("ALTER TABLE people ALTER card TYPE varchar(10); UPDATE people SET note = 'held'");
  await pair.tableBecomes("people", { status: "held", error: { code: "invalid_rule" } });
  await pair.up.run("ALTER TABLE people ALTER card TYPE text");
  await expectVerified(pair);
  await wire.expectNoTraceOf("SECRET", "Visible");
});

const trade =
  "ALTER TABLE users RENAME ssn TO x; ALTER TABLE users RENAME note TO ssn; ALTER TABLE users RENAME x TO note;";
const insert = (id: number) => `INSERT INTO users VALUES (${id}, 'SECRET', 'Visible', 'SECRET');`;

test.each([
  ["two columns trade names", `${trade} ${insert(2)}`],
  ["they trade them back", `${trade} ${insert(2)} ${trade} ${insert(3)}`],
  [
    "a hidden column takes a dropped one's name",
    "ALTER TABLE users DROP note; ALTER TABLE users RENAME pin TO note; INSERT INTO users VALUES (2, 'SECRET', 'SECRET')",
  ],
  [
    "a column is replaced by its successor",
    `ALTER TABLE users ADD next text; UPDATE users SET next = ssn; ALTER TABLE users DROP ssn; ALTER TABLE users RENAME next TO ssn;
     INSERT INTO users (id, ssn) VALUES (2, 'SECRET')`,
  ],
  [
    "another table is swapped in",
    `BEGIN; CREATE TABLE fresh (id int PRIMARY KEY, pin text, ssn text, note text, extra text);
     INSERT INTO fresh SELECT id, pin, ssn, note, 'SECRET' FROM users; ALTER TABLE users RENAME TO users_old; ALTER TABLE fresh RENAME TO users; COMMIT;
     INSERT INTO users VALUES (2, 'SECRET', 'SECRET', 'Visible', 'SECRET'); INSERT INTO users_old VALUES (2, 'SECRET', 'Visible', 'SECRET')`,
  ],
])("nothing leaks when %s", async (_, script) => {
  const pair = await rig.pair(USERS);
  const wire = await wired(rig, pair, { table_rules: [RULE] });
  await pair.wait();
  await whilePaused(pair, script);
  await expectVerified(pair);
  expect(await pair.down.value("SELECT count(*)::int FROM users")).toBe(
    await pair.up.value("SELECT count(*)::int FROM users"),
  );
  await wire.expectNoTraceOf("SECRET", "Visible");
});

test("a table that takes a ruled name is masked from its first change under it", async () => {
  const pair = await rig.pair(
    `${USERS} CREATE TABLE fresh (LIKE users INCLUDING ALL); INSERT INTO fresh VALUES (1, 'plain', 'Visible', 'plain')`,
  );
  const wire = await wired(rig, pair, { table_rules: [RULE] });
  await pair.wait();
  await pair.up.run(`BEGIN; DROP TABLE users; ALTER TABLE fresh RENAME TO users; ${insert(2)} COMMIT;`);
  await expectVerified(pair);
  expect(await pair.down.query("SELECT length(ssn), note FROM users")).toEqual(
    Array(2).fill({ length: 32, note: "Visible" }),
  );
  await wire.expectNoTraceOf("SECRET", "Visible");
});

test("a new rule refreshes its table alone under traffic, and removing it brings all back", async () => {
  const pair = await rig.pair(
    `${USERS} INSERT INTO users SELECT n, 'SECRET', CASE n % 2 WHEN 0 THEN 'Visible' ELSE 'other' END, 'SECRET' FROM generate_series(2, 200) n`,
  );
  const wire = await wired(rig, pair, {});
  await pair.wait();
  const writer = await pair.up.session();
  const stop = new AbortController();
  let [secret, writes] = ["before", 0];
  const writing = (async () => {
    while (!stop.signal.aborted)
      await writer.query(
        "UPDATE users SET ssn = $1::text, pin = $1, note = CASE WHEN $3::int % 3 = 0 THEN 'Visible' ELSE $1 END WHERE id = $2",
        [secret, 1 + (writes++ % 200), writes],
      );
  })();
  await updateSource(pair.store, pair.name, { table_rules: [{ ...RULE, where: "note = 'Visible'" }] });
  secret = "AFTERWARDS";
  await pair.wait();
  const enough = writes + 400;
  await until("more writes", () => writes > enough);
  await expectVerified(pair);
  stop.abort();
  await writing;
  await expectVerified(pair);
  expect(await pair.down.query("SELECT DISTINCT note, length(ssn) FROM users")).toEqual([
    { note: "Visible", length: 32 },
  ]);
  expect([await columnsOf(pair, "users"), await refreshesOf(pair)]).toEqual(["id ssn note", ["public.users"]]);
  await wire.expectNoTraceOf("AFTERWARDS", "Visible");

  await updateSource(pair.store, pair.name, { table_rules: [] });
  await pair.expectEqual();
  expect(await pair.up.value("SELECT relreplident FROM pg_class WHERE relname = 'users'")).toBe("d");
});

test("a filter's table gets its writes back when its identity ceases to cover the filter", async () => {
  const pair = await rig.pair(USERS);
  await pair.create({ table_rules: [{ table: "users", where: "id < 10" }] });
  await pair.wait();
  await pair.up.run("ALTER TABLE users DROP CONSTRAINT users_pkey, ADD PRIMARY KEY (note)");
  await until("an update passes", () => pair.up.run("UPDATE users SET pin = 'new'").then(() => true));
  await pair.up.run("INSERT INTO users VALUES (2, '', 'in'), (20, '', 'out'); UPDATE users SET id = 30 WHERE id = 1");
  await expectVerified(pair);
  expect(await pair.down.query("SELECT id FROM users")).toEqual([{ id: 2 }]);
});

test("a changed rule reaches every partition", async () => {
  const pair =
    await rig.pair(`CREATE TABLE logs (id int, day int, ip text NOT NULL, agent text, PRIMARY KEY (id, day), UNIQUE (ip, day)) PARTITION BY RANGE (day);
    CREATE TABLE logs_1 PARTITION OF logs FOR VALUES FROM (0) TO (10); CREATE TABLE logs_2 PARTITION OF logs FOR VALUES FROM (10) TO (20);
    INSERT INTO logs SELECT n, n, 'ip ' || n, 'agent' FROM generate_series(1, 19) n`);
  await pair.create();
  await pair.wait();
  await updateSource(pair.store, pair.name, {
    table_rules: [{ table: "logs", columns: { ip: { value: "hidden" }, agent: "omit" } }],
  });
  await expectVerified(pair);
  expect(await pair.down.query("SELECT DISTINCT to_jsonb(l) - 'id' - 'day' AS rest FROM logs l")).toEqual([
    { rest: { ip: "hidden" } },
  ]);
  await updateSource(pair.store, pair.name, { table_rules: [] });
  await pair.expectEqual();
});

test("under hold, the DDL of a new rule waits for approval, and nothing leaks meanwhile", async () => {
  const pair = await rig.pair(USERS.replaceAll("SECRET", "plain"));
  const wire = await wired(rig, pair, { schema_changes: "hold" });
  await pair.wait();
  await updateSource(pair.store, pair.name, { table_rules: [RULE] });
  await pair.up.run(insert(2));
  const shown = await until(
    "the change is shown",
    async () => (await listSchemaChanges(pair.store, pair.name)).schema_changes[0],
  );
  expect(shown.tables[0]).toMatchObject({
    changes: ["The table's rule changed.", expect.any(String)],
    ddl: [expect.stringContaining('DROP COLUMN "pin"')],
  });
  await approveSchemaChange(pair.store, pair.name, { id: shown.id });
  await expectVerified(pair);
  await wire.expectNoTraceOf("SECRET", "Visible");
});

test("rules hold for a copy in ranges, for inheriting tables, and through a recovery", async () => {
  const pair = await rig.pair(`${USERS} CREATE TABLE staff (desk text) INHERITS (users);
    INSERT INTO users SELECT n, 'SECRET', 'Visible', 'SECRET' FROM generate_series(2, 5000) n;
    INSERT INTO staff VALUES (1, 'SECRET', 'Visible', 'SECRET', 'window')`);
  const wire = await wired(rig, pair, {
    table_rules: [{ ...RULE, where: "note = 'Visible'" }],
    parallel_copy_bytes_min: 65_536,
  });
  await expectVerified(pair);
  const { slot } = (await pauseSource(pair.store, pair.name)).upstream;
  // Its sender outlives the worker for a moment.
  const isFree = `SELECT NOT active FROM pg_replication_slots WHERE slot_name = '${slot}'`;
  await until("the slot is free", () => pair.up.value(isFree));
  await pair.up.query("SELECT pg_drop_replication_slot($1)", [slot]);
  await pair.up.run("UPDATE users SET note = 'SECRET' WHERE id > 10");
  await recoverSource(pair.store, pair.name);
  await pair.wait();
  await pair.up.run("UPDATE users SET note = 'SECRET' WHERE id = 2; UPDATE staff SET ssn = 'SECRET 2'");
  await expectVerified(pair);
  expect([await pair.down.value("SELECT count(*)::int FROM users"), await columnsOf(pair, "staff")]).toEqual([
    10,
    "id ssn note desk",
  ]);
  await wire.expectNoTraceOf("SECRET", "Visible");
});

test("masks work from 14 and with the user's own publication, where a filter is refused", async () => {
  const upstream = await startOwnedPostgres({ major: 14 });
  onTestFinished(() => upstream.destroy());
  const pair = await rig.pair(
    `${USERS} ALTER TABLE users ADD shout text GENERATED ALWAYS AS (upper(ssn)) STORED; CREATE PUBLICATION own FOR TABLE users`,
    { upstream },
  );
  const filtered = [{ table: "users", where: "id > 1" }];
  await expect(pair.create({ table_rules: filtered })).rejects.toThrow(/PostgreSQL 15 or later/);
  await expect(pair.create({ table_rules: filtered, publication: "own" })).rejects.toThrow(/alters nothing upstream/);
  const wire = await wired(rig, pair, { table_rules: [RULE], publication: "own" });
  await pair.wait();
  await pair.up.run(insert(2));
  await expectVerified(pair);
  await wire.expectNoTraceOf("SECRET", "Visible");
});

test("a masked table that joins later does not keep the rows that the destination has", async () => {
  const pair = await rig.pair("CREATE TABLE logs (id int PRIMARY KEY, ssn text)");
  await pair.create({ table_rules: [{ table: "logs", columns: { ssn: "hash" } }], existing_rows: "keep" });
  await pair.wait();
  await pair.down.run("CREATE TABLE old_logs (id int, ssn text); INSERT INTO old_logs VALUES (1, 'plain')");
  await pair.up.run("CREATE TABLE old_logs (PRIMARY KEY (id)) INHERITS (logs)");
  const errorOf = async () => (await pair.table("old_logs").catch(() => null))?.error?.code;
  await until("it is refused", async () => (await errorOf()) === "destination_not_empty");
});
