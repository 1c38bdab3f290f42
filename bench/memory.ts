import { setTimeout as sleep } from "node:timers/promises";
import { Figures } from "./figures";
import { TidemarkPeer } from "./peers";
import { withClient, type Stage } from "./stage";

const ROW_BYTES = 1000;
const STOPPED_SECONDS = 10;

/** The worker's peak over one transaction, during the first part of which the destination commits nothing. */
export async function measureMemory(stage: Stage, runs: number): Promise<Figures> {
  const rows = stage.scaled(2_000_000);
  const figures = new Figures(`A transaction of ${(rows * ROW_BYTES) / 1e6} MB, and a destination that stops`);
  for (let run = 0; run < runs; run++) {
    const database = await stage.newDatabase(stage.upstream);
    await stage.upstream.query(database, "CREATE TABLE wide (id int PRIMARY KEY, v text)");
    const peer = new TidemarkPeer(stage, database, await stage.newDatabase(stage.destination));
    await peer.create();
    await withClient(stage.destination.url(peer.copy), async (client) => {
      const { rows: backends } = await client.query<{ pid: number }>(
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'tidemark %'",
      );
      for (const { pid } of backends) process.kill(pid, "SIGSTOP");
      try {
        await stage.upstream.query(
          database,
          `INSERT INTO wide SELECT g, rpad(md5(g::text), ${ROW_BYTES}, '.') FROM generate_series(1, ${rows}) g`,
        );
        await sleep(stage.scaled(STOPPED_SECONDS) * 1000);
      } finally {
        for (const { pid } of backends) process.kill(pid, "SIGCONT");
      }
    });
    await peer.wait();
    figures.add("worker's peak memory", (await peer.usage())?.peakMegabytes ?? NaN, "MB");
    await stage.requireEqual(database, peer.copy);
    await peer.remove();
    await stage.dropDatabase(stage.upstream, database);
  }
  return figures;
}
