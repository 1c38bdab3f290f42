import { expect, test } from "vitest";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { addTables } from "../../lib/operations/tables/add-tables";
import { removeTables } from "../../lib/operations/tables/remove-tables";
import { useRig } from "../support/rig";

const rig = useRig();

test("a removed table stays out under any name, until it is added under its present one", async () => {
  const pair = await rig.pair(`CREATE TABLE secret (id int PRIMARY KEY); CREATE TABLE open (id int PRIMARY KEY);
    CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE leaf PARTITION OF parted FOR VALUES IN (1)`);
  const exportsAfter = async (sql: string) => {
    await pair.up.run(sql);
    await pair.wait();
    return (await pair.view()).exports.map(({ table }) => table);
  };
  await (await pair.create()).wait();
  await pauseSource(pair.store, pair.name);
  await removeTables(pair.store, pair.name, { tables: ["secret"] });
  await removeTables(pair.store, pair.name, { tables: ["parted"] });
  await pair.up.run("ALTER TABLE secret RENAME TO passing; ALTER TABLE parted RENAME TO split");
  await resumeSource(pair.store, pair.name);

  expect(await exportsAfter("CREATE TABLE leaf_2 PARTITION OF split FOR VALUES IN (2)")).toEqual(["public.open"]);
  expect(
    await exportsAfter(`ALTER TABLE split DETACH PARTITION leaf; ALTER TABLE open RENAME TO wide_open;
      ALTER TABLE passing RENAME TO open; CREATE TABLE secret (id int); INSERT INTO open VALUES (1)`),
  ).toEqual(["public.wide_open"]);
  expect(
    await exportsAfter(
      "CREATE SCHEMA vault; ALTER TABLE open SET SCHEMA vault; CREATE TABLE passing (id int PRIMARY KEY)",
    ),
  ).toEqual(["public.passing", "public.wide_open"]);

  await addTables(pair.store, pair.name, { tables: ["vault.open"] });
  expect(await exportsAfter("ALTER TABLE vault.open RENAME TO shared")).toContain("vault.shared");
  await pair.expectEqual(["vault.shared"]);
});
