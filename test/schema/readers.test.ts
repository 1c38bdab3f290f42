import { beforeAll, expect, test } from "vitest";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { discardSavedRows } from "../../lib/operations/sources/recovery/discard-saved-rows";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { addTables } from "../../lib/operations/tables/add-tables";
import { approveSchemaChange } from "../../lib/operations/tables/approve-schema-change";
import { listSchemaChanges } from "../../lib/operations/tables/list-schema-changes";
import { removeTables } from "../../lib/operations/tables/remove-tables";
import { useRig, type Pair } from "../support/rig";
import { expectSameDatabase } from "../support/schema-comparison";
import { until } from "../support/until";
import { countsOf, eventsOf, gatesAt, inParts, keepReading, readersOf, rowsOf } from "./reading-along";

const rig = useRig();

beforeAll(() =>
  rig.destination.query(
    "postgres",
    "CREATE ROLE analyst; CREATE ROLE reader; CREATE ROLE web; CREATE ROLE stranger; GRANT analyst, reader TO app",
  ),
);

async function started(script: string, definition = {}) {
  const pair = await (await rig.pair(script)).create(definition);
  await pair.wait();
  return pair;
}

/** The worker then finds only the end of it in the catalog. */
async function unseen(pair: Pair, script: string) {
  await pauseSource(pair.store, pair.name);
  await pair.up.run(script);
  await resumeSource(pair.store, pair.name);
}

const heldBy = (pair: Pair, table: string, message: RegExp) =>
  until(`${table} is stopped by ${message}`, async () => {
    const { exports } = await pair.view();
    const error = exports.find((one) => one.table === `public.${table}` && one.status !== "dropped")?.error;
    expect(error).toMatchObject({ code: "cannot_reshape", message: expect.stringMatching(message) });
    return error!;
  });

const savedCopies = (pair: Pair, count: number) =>
  until(`${count} copies are listed`, async () => {
    const { saved_rows } = await pair.view();
    return saved_rows.length === count && saved_rows;
  });

/** All that there is to the views, but for their queries and their columns' types. */
const viewsOf = (pair: Pair) =>
  pair.down.query(`
    SELECT c.oid::regclass::text, relowner::regrole::text, reloptions, relispopulated, obj_description(c.oid),
      (SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid) AS toast,
      ARRAY(SELECT one::text FROM unnest(coalesce(relacl, acldefault('r', relowner))) one ORDER BY 1) AS acl,
      ARRAY(SELECT concat_ws(' ', attname, attacl, attstattarget, col_description(c.oid, attnum), adbin IS NOT NULL)
            FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
            WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum) AS columns,
      ARRAY(SELECT concat(pg_get_indexdef(indexrelid), indisclustered, obj_description(indexrelid)) FROM pg_index WHERE indrelid = c.oid
            UNION SELECT concat(pg_get_triggerdef(oid), obj_description(oid)) FROM pg_trigger WHERE tgrelid = c.oid
            UNION SELECT concat(rulename, obj_description(oid)) FROM pg_rewrite WHERE ev_class = c.oid
            UNION SELECT concat(pg_get_statisticsobjdef(oid), stxowner) FROM pg_statistic_ext WHERE stxrelid = c.oid ORDER BY 1) AS parts
    FROM pg_class c WHERE relkind IN ('v', 'm') AND c.oid >= 16384 AND relnamespace <> 'tidemark'::regnamespace ORDER BY 1`);

test("views in the way of a change are made again with all that they had, and gain nothing", async () => {
  const pair = await started(
    `CREATE EXTENSION citext; CREATE TABLE t (id int PRIMARY KEY, name varchar(5), mail citext, a text, b text, spare int);
    INSERT INTO t VALUES (1, 'one', 'A@x', 'a', 'b', 0);
    CREATE TABLE p (id int PRIMARY KEY, v varchar(3), w int) PARTITION BY RANGE (id);
    CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10); CREATE TABLE p2 PARTITION OF p DEFAULT;
    INSERT INTO p VALUES (1, 'v', 1), (11, 'v', 2)`,
    { default_privileges: "keep" },
  );
  await pair.down.run(`ALTER DATABASE ${pair.down.database} SET TimeZone = 'Asia/Tokyo';
    CREATE SCHEMA "o'dd.s" AUTHORIZATION analyst; GRANT SELECT ON t TO analyst;
    CREATE VIEW plain WITH (security_barrier, security_invoker) AS SELECT id, name, a FROM t WHERE id > 0 WITH LOCAL CHECK OPTION;
    ALTER VIEW plain RENAME name TO "La""bel"; ALTER VIEW plain ALTER a SET DEFAULT 'it''s';
    COMMENT ON VIEW plain IS 'It''s \\ plain'; COMMENT ON COLUMN plain.id IS 'Key';
    GRANT SELECT ON plain TO analyst WITH GRANT OPTION; GRANT SELECT (id), UPDATE (id, a) ON plain TO reader; GRANT INSERT ON plain TO PUBLIC;
    CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
    CREATE TRIGGER instead INSTEAD OF DELETE ON plain FOR EACH ROW EXECUTE FUNCTION nothing(); COMMENT ON TRIGGER instead ON plain IS 'No';
    CREATE VIEW stacked AS TABLE plain; CREATE RULE told AS ON UPDATE TO plain DO ALSO SELECT count(*) FROM stacked;
    REVOKE TRIGGER, DELETE ON plain FROM app;
    CREATE VIEW matching AS SELECT name, mail IS NOT DISTINCT FROM 'a@X' AS matches FROM t;
    CREATE VIEW grouped AS SELECT t.id, t.b, max(p.v) AS v, sum(w) FROM t JOIN p USING (id) GROUP BY t.id;
    CREATE VIEW of_leaf AS SELECT v, w FROM p2; CREATE VIEW untouched AS SELECT mail FROM t;
    CREATE MATERIALIZED VIEW unfilled AS SELECT name FROM t WITH NO DATA;
    SET ROLE analyst; CREATE MATERIALIZED VIEW "o'dd.s".stored WITH (fillfactor = 70, toast.autovacuum_enabled = false)
      AS SELECT id, "La""bel", current_user AS filler, current_setting('TimeZone') AS zone FROM plain;
    CREATE UNIQUE INDEX by_id ON "o'dd.s".stored (id) WITH (fillfactor = 50); COMMENT ON INDEX "o'dd.s".by_id IS 'Index';
    ALTER MATERIALIZED VIEW "o'dd.s".stored CLUSTER ON by_id, ALTER id SET STATISTICS 7;
    CREATE STATISTICS "o'dd.s".pairs ON id, zone FROM "o'dd.s".stored; GRANT SELECT ON "o'dd.s".stored TO reader;
    CREATE MATERIALIZED VIEW "o'dd.s".counted AS SELECT count(*) FROM "o'dd.s".stored;
    ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO web; RESET ROLE; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO web`);
  const before = await viewsOf(pair);
  const untouched = await pair.down.value("SELECT 'untouched'::regclass::oid");

  await unseen(
    pair,
    `ALTER TABLE t ALTER name TYPE varchar(20), DROP spare; INSERT INTO t VALUES (2, 'rather longer');
    ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b; ALTER TABLE t RENAME TO u;
    ALTER TABLE p ALTER v TYPE text; ALTER TABLE p RENAME w TO weight`,
  );
  await expectSameDatabase(pair);
  expect(await eventsOf(pair, "table_refreshed")).toEqual([]);
  expect(await viewsOf(pair)).toEqual(before);
  expect(await pair.down.query(`TABLE "o'dd.s".stored ORDER BY id DESC LIMIT 1`)).toEqual([
    { id: 2, 'La"bel': "rather longer", filler: "analyst", zone: "Asia/Tokyo" },
  ]);
  expect(
    await pair.down.query("SELECT a, b, v, matches FROM stacked JOIN grouped USING (id), matching WHERE name = 'one'"),
  ).toEqual([{ a: "a", b: "b", v: "v", matches: true }]);
  expect(await pair.down.query("TABLE of_leaf")).toEqual([{ v: "v", w: 2 }]);

  await pair.up.run("ALTER TABLE u ALTER id TYPE bigint; INSERT INTO u VALUES (5000000000, 'big')");
  await expectSameDatabase(pair);
  expect(await viewsOf(pair)).toEqual(before);
  expect(await pair.down.value(`SELECT count::int FROM "o'dd.s".counted`)).toBe(3);
  expect(await pair.down.value("SELECT 'untouched'::regclass::oid")).toBe(untouched);
});

test("a view that cannot be made again holds its table, with the cause and the remedy, and loses nothing", async () => {
  const names = ["gone", "foreign_owned", "used", "other"];
  const pair = await started(
    names
      .map((name) => `CREATE TABLE ${name} (id int PRIMARY KEY, v varchar(3)); INSERT INTO ${name} VALUES (1, 'v');`)
      .join(""),
  );
  await pair.down.run(`${names.map((name) => `CREATE VIEW of_${name} AS TABLE ${name};`).join("")}
    CREATE FUNCTION all_used() RETURNS SETOF of_used LANGUAGE sql AS 'TABLE of_used'`);
  await pair.down.query("ALTER VIEW of_foreign_owned OWNER TO stranger; GRANT SELECT ON foreign_owned TO stranger");
  const before = await viewsOf(pair);
  await pair.up.run(
    `ALTER TABLE gone DROP v; ${names
      .slice(1)
      .map((name) => `ALTER TABLE ${name} ALTER v TYPE text;`)
      .join("")}`,
  );

  await heldBy(pair, "gone", /view "public"."of_gone" .* cannot be defined again: column .*v.* does not exist/);
  await heldBy(pair, "used", /view "public"."of_used" .* cannot be dropped: function public.all_used\(\) depends/);
  const { hint } = await heldBy(pair, "foreign_owned", /view "public"."of_foreign_owned" .* its owner "stranger"/);
  await pair.expectEqual(["public.other"]);
  expect(await viewsOf(pair)).toEqual(before);

  await pair.down.query(/run in the destination: (.*;)/.exec(hint)![1]!);
  await pair.down.run("DROP VIEW of_gone; DROP FUNCTION all_used");
  await expectSameDatabase(pair);
  expect(await viewsOf(pair)).toEqual(before.filter(({ oid }) => oid !== "of_gone"));
  await pair.down.query("REVOKE stranger FROM app");
});

test("readers find the old table or the whole new one, however the upstream swaps them", async () => {
  const partitioned = (name: string, count: number) =>
    `CREATE TABLE ${name} (id int PRIMARY KEY, v int) PARTITION BY HASH (id);
    ${[0, 1].map((n) => `CREATE TABLE ${name}_${n} PARTITION OF ${name} FOR VALUES WITH (MODULUS 2, REMAINDER ${n});`).join("")}
    INSERT INTO ${name} SELECT generate_series(1, ${count});`;
  const swap = (name: string) =>
    `ALTER TABLE ${name} RENAME TO ${name}_old; ALTER TABLE ${name}_new RENAME TO ${name};`;
  const swaps = {
    recreated: `DROP TABLE recreated; ${rowsOf("recreated", 5)}`,
    kept: `ALTER TABLE kept RENAME TO kept_old; ALTER INDEX kept_pkey RENAME TO kept_old_pkey;
      ALTER SEQUENCE kept_id_seq RENAME TO kept_old_seq; ${rowsOf("kept", 5)}`,
    copied: swap("copied"),
    dropped: `${swap("dropped")} ALTER SEQUENCE dropped_id_seq OWNED BY dropped.id; DROP TABLE dropped_old;`,
    retyped: `${swap("retyped")} ALTER TABLE retyped ALTER v TYPE bigint;`,
    merged: `${swap("merged")} DROP TABLE merged_old; ALTER TABLE merged ALTER v TYPE bigint;`,
    parted: swap("parted"),
  };
  const names = [...Object.keys(swaps), "reparted"];
  const pair = await started(`${Object.keys(swaps)
    .map((name) => rowsOf(name, 3))
    .join("")}
    ${["copied", "retyped", "merged"].map((name) => rowsOf(`${name}_new`, 5)).join("")}
    CREATE TABLE dropped_new (LIKE dropped INCLUDING ALL); INSERT INTO dropped_new (v) SELECT generate_series(1, 5);
    ${partitioned("parted_new", 5)} ${partitioned("reparted", 3)} ${partitioned("reparted_new", 5)}`);
  await pair.down.run(names.map(readersOf).join(""));
  const before = await viewsOf(pair);
  const readings = await Promise.all(names.map((name) => keepReading(pair, countsOf(name))));

  await pair.up.run(`BEGIN; ${Object.values(swaps).join("")} ${swap("reparted")} COMMIT`);
  await expectSameDatabase(pair);
  const seen = await Promise.all(readings.map(async (stop, place) => [names[place], await stop()]));
  expect(seen).toEqual(names.map((name) => [name, ["3,3", "5,5"]]));
  expect(await viewsOf(pair)).toEqual(before);

  expect(await eventsOf(pair, "readers_left_behind")).toEqual([]);
  const saved = await savedCopies(pair, 3);
  expect(saved.map(({ table }) => table).sort()).toEqual(["public.dropped", "public.merged", "public.recreated"]);
  await discardSavedRows(pair.store, pair.name, { names: saved.map(({ name }) => name) });
  await expectSameDatabase(pair);
});

test("a table that takes the name of one that was added by hand, or joins such a parent, stays the same export", async () => {
  const pair = await started(`${rowsOf("t", 3)} ${rowsOf("t_new", 50)} ${rowsOf("part", 2)}
    CREATE TABLE p (id int PRIMARY KEY, v int) PARTITION BY RANGE (id); CREATE TABLE p_rest PARTITION OF p DEFAULT;`);
  await removeTables(pair.store, pair.name, { tables: ["t", "p"] });
  await pair.wait();
  await addTables(pair.store, pair.name, { tables: ["t", "p"], existing_rows: "merge" });
  await pair.wait();
  const ids = async () => (await pair.view()).exports.map(({ id }) => id).sort();
  const before = await ids();
  await pair.up.run(`BEGIN; ALTER TABLE t RENAME TO t_old; ALTER TABLE t_new RENAME TO t;
    ALTER TABLE p ATTACH PARTITION part FOR VALUES FROM (0) TO (9); COMMIT`);
  await expectSameDatabase(pair);
  expect(await ids()).toEqual(before);
});

test("a partitioned table that is swapped in shows only with its last partition, across a crash", async () => {
  const pair = await started(rowsOf("plain", 3) + rowsOf("kept", 3) + inParts("same", 3) + inParts("other", 3));
  const names = ["plain", "kept", "same", "other"];
  await pair.down.run(names.map(readersOf).join(""));
  const readings = await Promise.all(names.map((name) => keepReading(pair, countsOf(name))));

  // A table of the user's has the name that one partition of each needs for its key.
  const lastOnes = ["plain_2", "kept_2", "new_2"].map((name) => `${name}_pkey`);
  await pair.down.run(lastOnes.map((name) => `CREATE TABLE ${name} ();`).join(""));
  await pair.up.run(`BEGIN; DROP TABLE plain, same, other; ALTER TABLE kept RENAME TO kept_old;
    ALTER INDEX kept_pkey RENAME TO kept_old_pkey; ALTER SEQUENCE kept_id_seq RENAME TO kept_old_seq;
    ${["plain", "kept", "same"].map((name) => inParts(name, 50)).join("")} ${inParts("other", 50, "new")} COMMIT`);
  await until("the other partitions wait", async () => {
    const { exports } = await pair.view();
    const waiting = exports.filter((one) =>
      JSON.stringify([one.error, one.warnings]).includes("waiting_for_successor"),
    );
    expect(waiting.map(({ table }) => table).sort()).toEqual(
      ["kept_0", "kept_1", "kept_old", "new_0", "new_1", "plain_0", "plain_1"].map((name) => `public.${name}`),
    );
    return true;
  });
  await pair.up.run("UPDATE plain SET v = v + 1");
  await pair.killWorker();
  await pair.down.run(`DROP TABLE ${lastOnes.join()}`);
  await until("none has failed", async () => (await pair.view()).exports.every(({ status }) => status !== "failed"));
  await pair.wait();
  const seen = await Promise.all(readings.map(async (stop, place) => [names[place], await stop()]));
  expect(seen).toEqual(names.map((name) => [name, ["3,3", "50,50"]]));
  expect(await eventsOf(pair, "readers_left_behind")).toEqual([]);

  const saved = await savedCopies(pair, 6);
  await discardSavedRows(pair.store, pair.name, { names: saved.map(({ name }) => name) });
  await expectSameDatabase(pair);
  expect(await pair.down.query("SELECT conname FROM pg_constraint WHERE conname ^@ '_tidemark'")).toEqual([]);
});

test.each([
  ["dropped", "DROP TABLE t", {}],
  ["renamed", "ALTER TABLE t RENAME TO t_old", { parallel_copy_bytes_min: 1 << 16 }],
])("a crash before or in the trade leaves the %s table under its name", async (_, leaving, definition) => {
  const pair = await started(rowsOf("t", 3), { default_privileges: "keep", ...definition });
  await pair.down.run(`${readersOf("t")} CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM of_t;
    GRANT UPDATE (v) ON t TO analyst; COMMENT ON TABLE t IS 'Ours'; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO web;
    ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY some_rows ON t FOR SELECT TO reader USING (v > 1)`);
  const access = `SELECT ARRAY(SELECT one::text FROM unnest(relacl) one ORDER BY 1), obj_description(oid), attacl
    FROM pg_class JOIN pg_attribute ON attrelid = oid AND attname = 'v' WHERE oid = 't'::regclass`;
  const before = await pair.down.query(access);
  const stop = await keepReading(pair, countsOf("t"));

  const gates = await gatesAt(pair, "_tidemark_load_.* PRIMARY KEY", "^REFRESH MATERIALIZED");
  await pair.up.run(`BEGIN; ${leaving}; ${rowsOf("t", 5000)} COMMIT`);
  let killed: number | undefined;
  for (const gate of [1, 2]) {
    const backend = await gates.reached(gate);
    // The old table is not even locked while the new one gets its indexes.
    if (gate === 1) expect(await pair.down.value("SELECT count(*)::int FROM of_t")).toBe(3);
    killed = await pair.killWorker(killed);
    await until("its transaction has ended", async () => (await gates.waiter(gate)) !== backend);
    await gates.open(gate);
  }
  await expectSameDatabase(pair);
  expect(await stop()).toEqual(["3,2", "5000,4999"]);
  expect(await pair.down.value("SELECT count::int FROM total")).toBe(5000);
  expect(await pair.down.query(access)).toEqual(before);
  expect(await pair.down.query("SELECT relname FROM pg_class WHERE relname ^@ '_tidemark'")).toEqual([]);
});

test("an old table that is dropped during its successor's copy stays until that can take its views", async () => {
  const pair = await started(rowsOf("t", 3));
  await pair.down.run(readersOf("t"));
  const stop = await keepReading(pair, countsOf("t"));
  await pair.up.run(`BEGIN; ALTER TABLE t RENAME TO t_old;
    CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 5); COMMIT`);
  await heldBy(pair, "t", /view "public"."of_t" .* cannot be defined again/);
  await pair.up.run("DROP TABLE t_old");
  await pair.tableBecomes("t_old", { status: "dropped" });
  await pair.up.run("ALTER TABLE t ADD v int");
  await until("the copy has gone through", async () => (await pair.view()).exports.length === 1);
  await expectSameDatabase(pair);
  expect(await stop()).toEqual(["3,3", "5,5"]);
  expect(await savedCopies(pair, 1)).toMatchObject([{ table: "public.t" }]);
});

test("views that stay with a table whose successor has no partition are named", async () => {
  const pair = await started(rowsOf("t", 3));
  await pair.down.run(readersOf("t"));
  await pair.up.run(
    `BEGIN; ALTER TABLE t RENAME TO t_old; CREATE TABLE t (LIKE t_old) PARTITION BY RANGE (id); COMMIT`,
  );
  await until("the warning", async () => {
    expect(await eventsOf(pair, "readers_left_behind")).toMatchObject([
      { table: "public.t_old", message: expect.stringContaining("view public.of_t") },
    ]);
    return true;
  });
});

test("under hold, one approval covers the views and grants of a change or a swap", async () => {
  const pair = await started(["wide", "copied", "copied_new", "kept"].map((name) => rowsOf(name, 3)).join(""), {
    schema_changes: "hold",
  });
  await pair.down.run(`${["wide", "copied", "kept"].map(readersOf).join("")}
    CREATE MATERIALIZED VIEW total AS SELECT sum(v) FROM of_wide`);
  await unseen(
    pair,
    `ALTER TABLE wide ALTER v TYPE bigint; INSERT INTO wide (v) VALUES (4);
    INSERT INTO copied_new (v) VALUES (4); DROP TABLE copied; ALTER TABLE copied_new RENAME TO copied;
    ALTER TABLE kept RENAME TO kept_old; ALTER INDEX kept_pkey RENAME TO kept_old_pkey; ${rowsOf("kept", 4)}`,
  );
  const changes = await until("three changes are shown", async () => {
    const { schema_changes } = await listSchemaChanges(pair.store, pair.name);
    return schema_changes.length === 3 && schema_changes;
  });
  const ddlOf = (name: string) =>
    changes
      .flatMap(({ tables }) => tables)
      .find(({ table }) => table === `public.${name}`)!
      .ddl.map((sql) => sql.replaceAll(/"public"\.|"| AS .*/gs, ""));
  expect(ddlOf("wide")).toEqual([
    "DROP MATERIALIZED VIEW total",
    "DROP VIEW of_wide",
    "ALTER TABLE wide ALTER v TYPE bigint",
    "CREATE VIEW of_wide",
    "CREATE MATERIALIZED VIEW total",
    "GRANT SELECT ON of_wide TO reader",
    "REFRESH MATERIALIZED VIEW total",
    "ANALYZE total",
  ]);
  expect(ddlOf("copied")).toEqual([
    "DROP VIEW of_copied",
    "ALTER TABLE copied_new RENAME TO copied",
    "GRANT SELECT ON copied TO reader",
    "CREATE VIEW of_copied",
    "GRANT SELECT ON of_copied TO reader",
  ]);
  const counts =
    "SELECT ARRAY[(SELECT count(*) FROM of_wide), (SELECT count(*) FROM of_copied), (SELECT count(*) FROM of_kept)]::int[]";
  expect(await pair.down.value(counts)).toEqual([3, 3, 3]);

  for (const { id } of changes) await approveSchemaChange(pair.store, pair.name, { id });
  await expectSameDatabase(pair);
  expect(await pair.down.value(counts)).toEqual([4, 4, 4]);
  expect(await eventsOf(pair, "plan_changed")).toEqual([]);
});

test("copies of replaced tables are listed with their size, and discarded unless a view reads them", async () => {
  const partitioned = `CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE rest PARTITION OF p DEFAULT;`;
  const pair = await started(`${rowsOf("t", 2000)} ${partitioned} INSERT INTO p VALUES (1)`);
  await pair.down
    .run(`CREATE VIEW of_p AS TABLE p; CREATE TABLE earlier AS SELECT 1 AS id; CREATE TABLE mine_dropped_1 ();
    SELECT format('ALTER TABLE earlier RENAME TO earlier_dropped_%s', 'earlier'::regclass::oid) \\gexec`);
  for (const script of [`DROP TABLE t; ${rowsOf("t", 1)}`, `DROP TABLE t, p; ${rowsOf("t", 2)} ${partitioned}`]) {
    await pair.up.run(`BEGIN; ${script} COMMIT`);
    await expectSameDatabase(pair);
  }
  const saved = await savedCopies(pair, 5);
  const [large, small] = saved.filter(({ table }) => table === "public.t");
  expect(large).toMatchObject({ kind: "dropped_table", rows: 2000, saved_at: expect.any(String) });
  expect(large!.bytes).toBe(await pair.down.value(`SELECT pg_total_relation_size('${large!.name}')::int`));
  expect(await pair.down.query(small!.query)).toHaveLength(1);
  expect(saved.find(({ table }) => table === "public.earlier")).toMatchObject({ saved_at: null });
  expect((await pair.view()).warnings).toEqual([]);
  expect(await eventsOf(pair, "readers_left_behind")).toEqual([]);
  expect(await pair.down.query("TABLE of_p")).toEqual([]);

  await pair.down.run(`CREATE VIEW of_copy AS ${small!.query}`);
  const names = saved.map(({ name }) => name);
  await expect(discardSavedRows(pair.store, pair.name, { names })).rejects.toMatchObject({
    problem: { code: "saved_rows_in_use", message: expect.stringContaining("view public.of_copy") },
  });
  await expect(discardSavedRows(pair.store, pair.name, { names: ["public.t"] })).rejects.toMatchObject({ status: 404 });
  expect(await pair.down.query(large!.query)).toHaveLength(2000);
  await pair.down.run("DROP VIEW of_copy");
  expect((await discardSavedRows(pair.store, pair.name, { names })).saved_rows).toEqual([]);
  expect(await pair.down.query("SELECT relname FROM pg_class WHERE relname ~ '_dropped_'")).toEqual([
    { relname: "mine_dropped_1" },
  ]);
  await expectSameDatabase(pair);
});

test("under hold, one approval shows a partitioned table that is swapped in", async () => {
  const pair = await started(inParts("t", 3), { schema_changes: "hold" });
  await pair.down.run(readersOf("t"));
  const stop = await keepReading(pair, countsOf("t"));
  await pair.up.run(`BEGIN; DROP TABLE t; ${inParts("t", 50)} COMMIT`);
  const { id, tables } = await until(
    "it asks",
    async () => (await listSchemaChanges(pair.store, pair.name)).schema_changes[0],
  );
  expect(tables.flatMap(({ ddl }) => ddl).join()).toMatch(/DROP VIEW "public"."of_t".*RENAME TO "t"/s);
  expect(await pair.down.value("SELECT count(*)::int FROM t")).toBe(3);
  await approveSchemaChange(pair.store, pair.name, { id });
  await pair.wait();
  expect(await stop()).toEqual(["3,3", "50,50"]);
});
