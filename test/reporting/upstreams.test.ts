import { expect, test } from "vitest";
import { updateSource } from "../../lib/operations/sources/update-source";
import { waitForSource } from "../../lib/operations/sources/wait-for-source";
import { forThisTest, standbySource, startPrimary, startStandby } from "../replication/standby-servers";
import { useRig } from "../support/rig";
import { expectVerified, useWires } from "./wire";

const wired = useWires();
const rig = useRig();

test("rules hold for a source that reads from a standby", async () => {
  const primary = forThisTest(await startPrimary(18));
  const rule = { table: "users", where: "region = 'eu'", columns: { email: "hash" } } as const;
  const pair = await standbySource(rig, primary, await startStandby(primary), {
    script: `CREATE TABLE users (id int PRIMARY KEY, region text, email text);
      INSERT INTO users VALUES (1, 'eu', 'a'), (2, 'us', 'b'), (3, 'us', 'c')`,
    table_rules: [rule],
  });
  const arrived = async () => {
    await waitForSource(pair.store, pair.name, { relative_to: "primary", timeout_seconds: 60 });
    await expectVerified(pair);
    return pair.down.value("SELECT string_agg(concat(id, ':', length(email)), ' ' ORDER BY id) FROM users");
  };
  await pair.up.run("UPDATE users SET region = CASE id WHEN 2 THEN 'eu' ELSE 'us' END");
  expect(await arrived()).toBe("2:32");
  await updateSource(pair.store, pair.name, { table_rules: [{ ...rule, where: "region = 'us'" }] });
  expect(await arrived()).toBe("1:32 3:32");
});

test("a ruled table that is swapped for a partitioned one stays masked, under its alias and its readers' view", async () => {
  const pair = await rig.pair(`CREATE TABLE users (id int PRIMARY KEY, ssn text, note text);
    INSERT INTO users VALUES (1, 'SECRET', 'Visible')`);
  const wire = await wired(rig, pair, {
    destination_schemas: { public: "user" },
    table_rules: [{ table: "users", as: "people", columns: { ssn: "hash" } }],
  });
  await pair.wait();
  await pair.down.run('CREATE VIEW digits AS SELECT length(ssn) FROM "user".people');
  await pair.up
    .run(`BEGIN; DROP TABLE users; CREATE TABLE users (id int PRIMARY KEY, ssn text, note text) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF users FOR VALUES FROM (0) TO (10) PARTITION BY HASH (id);
    CREATE TABLE lowest PARTITION OF low FOR VALUES WITH (MODULUS 1, REMAINDER 0); CREATE TABLE rest PARTITION OF users DEFAULT;
    INSERT INTO users VALUES (1, 'SECRET', 'Visible'), (20, 'SECRET', 'Visible'); COMMIT; INSERT INTO users VALUES (2, 'SECRET', '')`);
  await expectVerified(pair);
  expect(await pair.down.value("SELECT array_agg(length) FROM digits")).toEqual([32, 32, 32]);
  await wire.expectNoTraceOf("SECRET", "Visible");
});

test("hashes of a LATIN1 upstream agree between the copy and the stream", async () => {
  const pair = await rig.pair(
    "CREATE TABLE users (name varchar(40) PRIMARY KEY, n int); INSERT INTO users VALUES ('José', 0)",
    {
      database: "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0",
    },
  );
  await pair.create({ table_rules: [{ table: "users", columns: { name: "hash" } }] });
  await pair.wait();
  await pair.up.run("UPDATE users SET n = 1; INSERT INTO users VALUES ('Zoë', 2)");
  await expectVerified(pair);
});
