import type { Backlog } from "./backlogs";
import { startDelayProxy } from "./delay-proxy";
import { Figures } from "./figures";
import { allPeers } from "./other-peers";
import { TidemarkPeer, inTurn, newPeers, type Peer } from "./peers";
import { secondsOf, untilRow, withClient, type Stage } from "./stage";

/** Decodes the backlog inside the upstream and sends none of it. */
async function timeDecoding(stage: Stage, database: string): Promise<number> {
  return secondsOf(() =>
    stage.upstream.query(
      database,
      "SELECT count(*) FROM pg_logical_slot_get_binary_changes('limit_slot', NULL, NULL, 'proto_version', '1', 'publication_names', 'limit_tables')",
    ),
  );
}

/** Every peer gets the very same backlog, and has caught up when the row written after it shows. */
export async function measureCatchUp(
  stage: Stage,
  runs: number,
  backlog: Backlog,
  peersOf: (stage: Stage, database: string) => Promise<Peer[]> = backlog.changesKeyless ? newPeers : allPeers,
): Promise<Figures> {
  const { upstream, destination } = stage;
  const figures = new Figures(`Backlog of ${backlog.title}, from resume to caught up`);
  const database = await stage.newDatabase(upstream);
  await backlog.setUp(database);
  await upstream.psql(
    database,
    "CREATE TABLE marker (run int PRIMARY KEY); CREATE PUBLICATION limit_tables FOR ALL TABLES",
  );
  const peers = await peersOf(stage, database);
  for (const peer of peers) {
    await peer.prepare();
    await peer.create();
    await peer.pause();
    await destination.query(peer.copy, "VACUUM ANALYZE");
  }
  await upstream.query(database, "SELECT pg_create_logical_replication_slot('limit_slot', 'pgoutput')");

  for (let run = 0; run < runs; run++) {
    await upstream.psql(
      database,
      `SET synchronous_commit = off; ${backlog.writes}; RESET synchronous_commit; INSERT INTO marker VALUES (${run}); VACUUM ANALYZE`,
    );
    for (const peer of inTurn(peers, run)) {
      await stage.settle();
      await withClient(destination.url(peer.copy), async (client) => {
        const seconds = await secondsOf(async () => {
          await peer.resume();
          await untilRow(client, `SELECT FROM marker WHERE run = ${run}`);
        });
        figures.add(peer.name, seconds, "s");
      });
      await figures.addUsage(peer);
      await stage.requireEqual(database, peer.copy);
      await peer.pause();
      // Or autovacuum would do it in the next peer's time.
      await destination.query(peer.copy, "VACUUM ANALYZE");
    }
    figures.add("limit: decoding alone", await timeDecoding(stage, database), "s");
  }

  await upstream.query(database, "SELECT pg_drop_replication_slot('limit_slot')");
  for (const peer of peers) await peer.remove();
  await stage.dropDatabase(upstream, database);
  return figures;
}

const DELAY_MS = 20;

export async function measureDistantDestination(stage: Stage, runs: number, backlog: Backlog): Promise<Figures> {
  const proxy = await startDelayProxy(stage.destination.port, DELAY_MS);
  const peersOf = async (_: Stage, database: string): Promise<Peer[]> => {
    const [near, far] = [await stage.newDatabase(stage.destination), await stage.newDatabase(stage.destination)];
    const url = stage.destination.url(far).replace(`:${stage.destination.port}/`, `:${proxy.port}/`);
    return [
      new TidemarkPeer(stage, database, near),
      new TidemarkPeer(stage, database, far, { url, name: `Tidemark, ${DELAY_MS} ms from the destination` }),
    ];
  };
  return measureCatchUp(stage, runs, backlog, peersOf).finally(() => {
    proxy.stop();
  });
}
