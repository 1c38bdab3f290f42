import { expect, test } from "vitest";
import { leftoverListViewSchema } from "../../lib/domain/views/leftover-view";
import { describeSighting } from "../../lib/domain/views/leftover-wording";
import { dismissLeftover } from "../../lib/operations/leftovers/dismiss-leftover";
import { listLeftovers } from "../../lib/operations/leftovers/list-leftovers";
import { createSource } from "../../lib/operations/sources/create-source";
import { deleteSource } from "../../lib/operations/sources/delete-source";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { recoverSource } from "../../lib/operations/sources/recovery/recover-source";
import type { Store } from "../../lib/store/store";
import type { TestPostgres } from "../support/postgres";
import { until } from "../support/until";
import { createPair, refusalOf, useStore } from "./control-fixtures";

let server: TestPostgres;
let store: Store;
useStore((made) => ({ server, store } = made));

const SECRET = "hush-hush";

/** With what its worker would have made upstream. */
async function newSource() {
  const pair = await createPair(server, "CREATE TABLE orders (id int PRIMARY KEY)");
  const upstream_url = { url: pair.definition.upstream_url, password: SECRET };
  const { slot } = (await createSource(store, { ...pair.definition, upstream_url })).upstream;
  await pauseSource(store, pair.name);
  await server.psql(
    pair.upstream,
    `CREATE PUBLICATION ${slot}_inserts; SELECT pg_create_logical_replication_slot('${slot}', 'pgoutput')`,
    pair.name,
  );
  return { ...pair, slot };
}

const allowConnections = (database: string, isAllowed: boolean) =>
  server.query("postgres", `ALTER DATABASE ${database} ALLOW_CONNECTIONS ${isAllowed}`);

/** As if the time between two looks had passed. A server that is slow to answer is asked again. */
function leftBy(name: string) {
  return until("each server has answered", async () => {
    await server.query("store", "UPDATE tidemark_store.leftovers SET looked_at = NULL");
    const { leftovers } = leftoverListViewSchema.parse(await listLeftovers(store));
    return !JSON.stringify(leftovers).includes("no answer") && leftovers.filter(({ source }) => source === name);
  });
}

test("what a forced deletion leaves is listed until it is gone from its server, or dismissed", async () => {
  const { name, upstream, destination, slot } = await newSource();
  for (const database of [upstream, destination]) await allowConnections(database, false);
  const { left } = await deleteSource(store, name, { force: true });

  const unreached = await leftBy(name);
  expect(unreached.flatMap(({ items }) => items).sort()).toEqual(left.toSorted());
  expect(unreached.map(({ trace }) => trace?.kind)).toEqual(["slot", "publication", undefined]);
  expect(describeSighting(unreached[0]!)).toMatch(/not known .*not currently accepting connections/);
  const stored = await server.query("store", "SELECT * FROM tidemark_store.leftovers");
  expect(JSON.stringify([unreached, stored])).not.toContain(SECRET);

  await allowConnections(upstream, true);
  const [ofSlot, ofPublications, rest] = await leftBy(name);
  expect(ofSlot).toMatchObject({ trace: { names: [slot], server: { database: upstream } } });
  expect(describeSighting(ofSlot!)).toMatch(/still there, and keeps .*B of WAL/);
  await server.psql(upstream, ofSlot!.sql!, name);
  expect(await leftBy(name)).toMatchObject([{ id: ofPublications!.id }, { id: rest!.id }]);
  await server.psql(upstream, ofPublications!.sql!, name);
  expect(await leftBy(name)).toMatchObject([{ id: rest!.id }]);

  await dismissLeftover(store, String(rest!.id));
  expect(await leftBy(name)).toEqual([]);
  for (const id of [String(rest!.id), "1e99"])
    expect(await refusalOf(dismissLeftover(store, id))).toMatchObject({ status: 404, code: "unknown_leftover" });
});

test("nobody is told to drop a slot whose name a later source has taken", async () => {
  const { name, upstream, slot, definition } = await newSource();
  await allowConnections(upstream, false);
  await deleteSource(store, name, { force: true });
  await allowConnections(upstream, true);
  await server.psql(upstream, `SELECT pg_drop_replication_slot('${slot}'); DROP PUBLICATION ${slot}_inserts`);

  expect((await createSource(store, definition)).upstream.slot).toBe(slot);
  await server.psql(upstream, `SELECT pg_create_logical_replication_slot('${slot}', 'pgoutput')`);
  expect(await leftBy(name)).toEqual([]);
});

test("what a recovery leaves on the old upstream is listed too", async () => {
  const { name, upstream } = await newSource();
  await server.createDatabase(`${name}_other`, `OWNER ${name}`);
  await allowConnections(upstream, false);
  const upstream_url = server.url(`${name}_other`, name);
  const { left } = await recoverSource(store, name, { upstream_url, other_database: true });
  expect(left).toEqual([expect.stringContaining(upstream)]);
  expect(await leftBy(name)).toMatchObject([{ items: left }]);
});
