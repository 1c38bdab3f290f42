import { expect, test } from "vitest";
import type { CutoverRequest } from "../../lib/domain/jobs/cutover";
import type { JobView } from "../../lib/domain/views/view";
import { cutOverSource } from "../../lib/operations/jobs/cut-over-source";
import { verifySource } from "../../lib/operations/jobs/verify-source";
import { preflight } from "../../lib/operations/preflight/preflight";
import { removeTables } from "../../lib/operations/tables/remove-tables";
import { useRig, type Pair } from "../support/rig";
import { blockers, follow } from "./mending";

const rig = useRig({ destination: { major: 17 } });

async function cutOver(pair: Pair, request: Partial<CutoverRequest> = {}) {
  return (await pair.jobEnd((await cutOverSource(pair.store, pair.name, request)).id)) as JobView<"cutover">;
}

const CHUNKS = `CREATE TABLE readings (id int PRIMARY KEY); CREATE SCHEMA chunks;
  CREATE TABLE chunks.one (PRIMARY KEY (id)) INHERITS (readings); INSERT INTO chunks.one VALUES (1);
  CREATE TABLE chunks.two (PRIMARY KEY (id)) INHERITS (readings); INSERT INTO chunks.two VALUES (2);`;

test("a parent whose children are not chosen blocks before the pause, until they are added or removed by name", async () => {
  const pair = await rig.pair(CHUNKS);
  const tables = { schemas: ["public"] };
  const urls = { upstream_url: pair.up.url, destination_url: pair.down.url };
  expect((await preflight(pair.store, { name: pair.name, ...urls, tables })).checks).toContainEqual(
    expect.objectContaining({ code: "children_not_chosen", level: "warning" }),
  );
  await (await pair.create({ tables })).wait();

  expect((await pair.jobEnd((await verifySource(pair.store, pair.name, {})).id)).result).toMatchObject({
    equal: false,
  });
  const rehearsal = await cutOver(pair, { rehearse: true });
  expect(rehearsal.result).toMatchObject({ ready: false });
  const [item] = blockers(rehearsal);
  expect(item).toMatchObject({ sql: null, remedy: { command: `tidemark add ${pair.name} chunks.one chunks.two` } });
  expect((await cutOver(pair, { rehearse: true, accept: ["children_not_chosen"] })).result).toMatchObject({
    ready: true,
  });
  expect(await cutOver(pair, { stop_writers: true })).toMatchObject({
    error: { code: "not_carried", message: expect.stringContaining("chunks.one") },
    result: { pause_started_at: null, safe_to_switch: false },
  });

  await follow(pair, item!);
  await pair.wait();
  await removeTables(pair.store, pair.name, { tables: ["chunks.two"] });
  expect((await cutOver(pair)).result).toMatchObject({ safe_to_switch: true });
  expect(await pair.down.run("SELECT id FROM readings WHERE id = 1")).toBe("1\n");
});

test("the rows and columns that a publication leaves out are named, and do not block", async () => {
  const pair = await rig.pair(`CREATE TABLE people (id int PRIMARY KEY, name text, "Tax id" text);
    INSERT INTO people SELECT g, 'n', 't' FROM generate_series(1, 100) g;
    CREATE PUBLICATION some_people FOR TABLE people (id, name) WHERE (id <= 10)`);
  await (await pair.create({ publication: "some_people" })).wait();
  expect((await cutOver(pair)).result).toMatchObject({
    safe_to_switch: true,
    not_carried: [
      { code: "rows_not_published", blocks: false, message: expect.stringContaining("id <= 10") },
      { code: "columns_not_published", blocks: false, message: expect.stringContaining('"Tax id"') },
    ],
  });
});

test("parents, materialized views and extended statistics are analyzed", async () => {
  const pair = await rig.pair(`${CHUNKS}
    CREATE TABLE sales (id int PRIMARY KEY, a int, b int) PARTITION BY RANGE (id);
    CREATE TABLE sales_all PARTITION OF sales DEFAULT; INSERT INTO sales SELECT g, g % 3, g % 3 FROM generate_series(1, 30) g;
    CREATE STATISTICS together ON a, b FROM sales_all; CREATE MATERIALIZED VIEW sums AS SELECT a, sum(b) FROM sales GROUP BY a`);
  await (await pair.create()).wait();
  expect((await cutOver(pair)).result).toMatchObject({ safe_to_switch: true, not_carried: [] });
  expect(
    await pair.down.run(`SELECT DISTINCT tablename, inherited FROM pg_stats WHERE schemaname = 'public' ORDER BY 1;
      SELECT statistics_name FROM pg_stats_ext`),
  ).toBe("readings|t\nsales|t\nsales_all|f\nsums|f\ntogether\n");
});
