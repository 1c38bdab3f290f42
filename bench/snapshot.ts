import { setTimeout as sleep } from "node:timers/promises";
import { initializePgbench } from "../test/support/pgbench";
import { runProgram } from "../test/support/run-program";
import { Figures } from "./figures";
import { allPeers, findPgcopydb, timePgcopydb } from "./other-peers";
import { dumpSchema, inTurn, type Peer } from "./peers";
import { secondsOf, type Stage } from "./stage";

const IDLE_SECONDS = 30;
/** The first holds what follows a copy once, such as saving the upstream's schema. */
const IDLE_WINDOWS = ["the first", "the next"];

async function timeCopies(
  stage: Stage,
  database: string,
  run: number,
  figures: Figures,
  afterwards?: (peer: Peer) => Promise<void>,
): Promise<void> {
  for (const peer of inTurn(await allPeers(stage, database), run)) {
    await peer.prepare();
    await figures.time(stage, peer, () => peer.create());
    await afterwards?.(peer);
    await stage.requireEqual(database, peer.copy);
    await peer.remove();
  }
}

/** The least that any tool must do: the accounts piped in binary into a frozen table, and the keys afterwards. */
async function timePipe(stage: Stage, database: string): Promise<number> {
  const { upstream, destination } = stage;
  const copy = await stage.newDatabase(destination);
  await destination.psql(copy, await dumpSchema(stage, database, "--section=pre-data"));
  const indexes = await dumpSchema(stage, database, "--section=post-data");
  const pipe = `"$0" -X "$1" -c "COPY pgbench_accounts TO STDOUT (FORMAT binary)" |
    "$0" -Xq -1 "$2" -c "TRUNCATE pgbench_accounts" -c "COPY pgbench_accounts FROM STDIN (FORMAT binary, FREEZE)"`;
  await stage.settle();
  const seconds = await secondsOf(async () => {
    await runProgram("sh", ["-c", pipe, upstream.binary("psql"), upstream.url(database), destination.url(copy)]);
    await destination.psql(copy, indexes);
  });
  await stage.dropDatabase(destination, copy);
  return seconds;
}

export async function measureSnapshot(stage: Stage, runs: number): Promise<Figures> {
  const scale = stage.scaled(20);
  const figures = new Figures(`Snapshot of pgbench at scale ${scale}, from create to streaming`);
  const database = await stage.newDatabase(stage.upstream);
  await initializePgbench(stage.upstream, database, { scale });
  const pgcopydb = await findPgcopydb(stage.upstream.major);
  for (let run = 0; run < runs; run++) {
    await timeCopies(stage, database, run, figures);
    if (pgcopydb) figures.add("pgcopydb, the copy alone", await timePgcopydb(stage, pgcopydb, database), "s");
    figures.add("limit: psql piped to psql", await timePipe(stage, database), "s");
  }
  await stage.dropDatabase(stage.upstream, database);
  return figures;
}

export async function measureManyTables(stage: Stage, runs: number): Promise<Figures> {
  const count = stage.scaled(2000);
  const figures = new Figures(`${count} tables of 10 rows, from create to streaming`);
  const database = await stage.newDatabase(stage.upstream);
  await stage.upstream.psql(
    database,
    `SET synchronous_commit = off;
     SELECT format('CREATE TABLE t%s (id int PRIMARY KEY, v text); INSERT INTO t%1$s SELECT g, md5(g::text) FROM generate_series(1, 10) g', n)
     FROM generate_series(1, ${count}) n \\gexec`,
  );
  const measureIdle = async (peer: Peer): Promise<void> => {
    const seconds = Math.min(IDLE_SECONDS, stage.scaled(IDLE_SECONDS));
    for (const label of IDLE_WINDOWS) {
      const before = await peer.usage();
      if (!before) return;
      await sleep(seconds * 1000);
      const cpuSeconds = ((await peer.usage())?.cpuSeconds ?? NaN) - before.cpuSeconds;
      figures.add(`worker's CPU in ${label} ${seconds} idle seconds`, (cpuSeconds / seconds) * 100, "% of a core");
    }
  };
  for (let run = 0; run < runs; run++) await timeCopies(stage, database, run, figures, measureIdle);
  await stage.dropDatabase(stage.upstream, database);
  return figures;
}
