import { setTimeout as sleep } from "node:timers/promises";
import type { JobView } from "../lib/domain/views/view";
import { initializePgbench, startTraffic } from "../test/support/pgbench";
import { until } from "../test/support/until";
import { Figures, percentile } from "./figures";
import { TidemarkPeer, inTurn, newPeers } from "./peers";
import { PROBE_TABLE, probeLag, type Lags } from "./probe";
import { secondsOf, type Stage } from "./stage";

const RATE = 500;
const LATENCY_RATE = 300;
const LATENCY_SECONDS = 15;
/** Rows of this table's shape that fill a gigabyte of heap. */
const GIGABYTE_ROWS = 4_200_000;

async function trafficDatabase(stage: Stage): Promise<string> {
  const database = await stage.newDatabase(stage.upstream);
  await initializePgbench(stage.upstream, database, { scale: stage.scaled(10) });
  await stage.upstream.query(database, PROBE_TABLE);
  return database;
}

/** Gives the lags, once the traffic is over and has all arrived. */
async function underTraffic(
  stage: Stage,
  database: string,
  copy: string,
  figures: Figures,
  work: () => Promise<unknown>,
  rate = RATE,
): Promise<Lags> {
  const history = async (): Promise<number> =>
    (await stage.upstream.query<{ count: number }>(database, "SELECT count(*)::int FROM pgbench_history"))[0]?.count ??
    NaN;
  const before = await history();
  const traffic = startTraffic(stage.upstream, database, { rate, clients: 8 });
  let lags: Lags = { lagsMs: [], commitsMs: [] };
  const seconds = await secondsOf(async () => (lags = await probeLag(stage, database, copy, work))).finally(() =>
    traffic.stop(),
  );
  figures.add("upstream transactions", ((await history()) - before) / seconds, "a second");
  await probeLag(stage, database, copy, () => Promise.resolve());
  await stage.requireEqual(database, copy);
  return lags;
}

export async function measureLatency(stage: Stage, runs: number): Promise<Figures> {
  const figures = new Figures(`Commit to visible at ${LATENCY_RATE} pgbench transactions a second`);
  const database = await trafficDatabase(stage);
  const peers = await newPeers(stage, database);
  for (const peer of peers) {
    await peer.prepare();
    await peer.create();
    await peer.pause();
  }
  for (let run = 0; run < runs; run++) {
    for (const peer of inTurn(peers, run)) {
      await peer.resume();
      await probeLag(stage, database, peer.copy, () => Promise.resolve());
      await stage.settle();
      const { lagsMs, commitsMs } = await underTraffic(
        stage,
        database,
        peer.copy,
        figures,
        () => sleep(stage.scaled(LATENCY_SECONDS) * 1000),
        LATENCY_RATE,
      );
      figures.add(`${peer.name}, median`, percentile(lagsMs, 0.5), "ms");
      figures.add(`${peer.name}, 99th percentile`, percentile(lagsMs, 0.99), "ms");
      figures.add(`${peer.name}, the upstream's commit alone, median`, percentile(commitsMs, 0.5), "ms");
      await peer.pause();
    }
  }
  for (const peer of peers) await peer.remove();
  await stage.dropDatabase(stage.upstream, database);
  return figures;
}

export async function measureRefresh(stage: Stage, runs: number): Promise<Figures> {
  const { upstream, destination, product } = stage;
  const database = await trafficDatabase(stage);
  const peer = new TidemarkPeer(stage, database, await stage.newDatabase(destination));
  await peer.create(["probe", ...["accounts", "branches", "history", "tellers"].map((name) => `pgbench_${name}`)]);
  await upstream.psql(
    database,
    `CREATE TABLE large AS SELECT g::bigint AS id, g % 1000 AS account, now() AS at, repeat(md5(g::text), 6) AS note
     FROM generate_series(1, ${stage.scaled(GIGABYTE_ROWS)}) g; ALTER TABLE large ADD PRIMARY KEY (id); VACUUM ANALYZE large`,
  );
  const size = await upstream.psql(database, "SELECT round(pg_table_size('large') / 1e9, 2)");
  const figures = new Figures(
    `Refresh of a ${size.trim()} GB table with one row in 1,000 damaged, at ${RATE} transactions a second`,
  );
  await peer.wait();

  const timed = async (label: string, work: () => Promise<unknown>): Promise<void> => {
    await stage.settle();
    const { lagsMs } = await underTraffic(stage, database, peer.copy, figures, async () => {
      figures.add(label, await secondsOf(work), "s");
    });
    figures.add(`other tables' greatest lag in the ${label}`, Math.max(...lagsMs) / 1000, "s");
  };
  for (let run = 0; run < runs; run++) {
    await timed("first copy", async () => {
      await peer.call("/tables/add", { tables: ["large"] });
      await peer.wait();
    });
    await destination.query(peer.copy, "UPDATE large SET note = 'damaged' WHERE account = 1");
    await timed("refresh", async () => {
      const { id } = (await peer.call("/refresh", { tables: ["large"] })) as JobView;
      await peer.wait();
      await until(
        "the job succeeds",
        async () => ((await product.api("GET", `/jobs/${id}`)) as JobView).status === "succeeded",
      );
    });
    await peer.call("/tables/remove", { tables: ["large"] });
    await destination.query(peer.copy, "DROP TABLE large");
  }
  await peer.remove();
  await stage.dropDatabase(upstream, database);
  return figures;
}
