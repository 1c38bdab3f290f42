import type { Backlog } from "./backlogs";
import { startDelayProxy } from "./delay-proxy";
import { Figures } from "./figures";
import { allPeers } from "./other-peers";
import { TidemarkPeer, inTurn, newPeers, type Peer } from "./peers";
import { secondsOf, untilRow, withClient, type Stage } from "./stage";

/** The backlog's net effect, written from rows that lie ready in a database of the destination. */
async function timeDestinationAlone(stage: Stage, backlog: Backlog, database: string): Promise<number> {
  const { destination } = stage;
  await destination.psql(database, `${backlog.alone.prepare}; VACUUM ANALYZE`);
  await stage.settle();
  const seconds = await secondsOf(() => destination.psql(database, `BEGIN; ${backlog.alone.write}; COMMIT`));
  await destination.psql(database, "DROP TABLE IF EXISTS ready");
  return seconds;
}

/** Every peer gets the very same backlog, and has caught up when `wait` answers, or else when the row written after it shows. */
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
  await upstream.psql(database, "CREATE TABLE marker (run int PRIMARY KEY)");
  const alone = new TidemarkPeer(stage, database, await stage.newDatabase(destination));
  await alone.create();
  await alone.detach();
  const peers = await peersOf(stage, database);
  for (const peer of peers) {
    await peer.prepare();
    await peer.create();
    await peer.pause();
    await destination.query(peer.copy, "VACUUM ANALYZE");
  }

  for (let run = 0; run < runs; run++) {
    await upstream.psql(
      database,
      `SET synchronous_commit = off; ${backlog.writes}; RESET synchronous_commit; INSERT INTO marker VALUES (${run}); VACUUM ANALYZE`,
    );
    for (const peer of inTurn(peers, run)) {
      await withClient(destination.url(peer.copy), (client) =>
        figures.time(stage, peer, async () => {
          await peer.resume();
          await (peer instanceof TidemarkPeer
            ? peer.wait()
            : untilRow(client, `SELECT FROM marker WHERE run = ${run}`));
        }),
      );
      await stage.requireEqual(database, peer.copy);
      await peer.pause();
      // Or autovacuum would do it in the next peer's time.
      await destination.query(peer.copy, "VACUUM ANALYZE");
    }
    figures.add("limit: the destination's work alone", await timeDestinationAlone(stage, backlog, alone.copy), "s");
  }

  await stage.dropDatabase(destination, alone.copy);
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
