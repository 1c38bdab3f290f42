import type { Backlog } from "./backlogs";
import { Figures } from "./figures";
import { NativePeer, inTurn, newPeers, type Peer } from "./peers";
import { secondsOf, untilRow, withClient, type Stage } from "./stage";

const ROWS = 1_000_000;
/** What a subscription does with a transaction that is still open: nothing, or keep it on a disk. From 18 on it applies it by default. */
const STREAMING_MODES = ["off", "on"] as const;

/** One transaction of inserts while a peer streams. The peers run one after another, each from an empty table. */
export async function measureLargeTransaction(stage: Stage, runs: number, inserts: Backlog): Promise<Figures> {
  const { upstream, destination } = stage;
  const rows = stage.scaled(ROWS);
  const figures = new Figures(`One transaction of ${rows} inserts, from its commit until it is visible`);
  const database = await stage.newDatabase(upstream);
  await inserts.setUp(database);

  for (let run = 0; run < runs; run++) {
    const peers: Peer[] = await newPeers(stage, database);
    for (const mode of STREAMING_MODES)
      peers.push(new NativePeer(stage, database, await stage.newDatabase(destination), mode));
    for (const peer of inTurn(peers, run)) {
      await upstream.psql(database, "TRUNCATE event RESTART IDENTITY");
      await peer.prepare();
      await peer.create();
      await stage.settle();
      await upstream.psql(
        database,
        `INSERT INTO event (account, at, amount, note)
           SELECT random() * 100000, clock_timestamp(), random() * 1000, repeat(md5(g::text), 2) FROM generate_series(1, ${rows}) g`,
      );
      const seconds = await withClient(destination.url(peer.copy), (client) =>
        secondsOf(() => untilRow(client, `SELECT FROM event WHERE id = ${rows}`)),
      );
      figures.add(peer.name, seconds, "s");
      await stage.requireEqual(database, peer.copy);
      await peer.remove();
    }
  }

  await stage.dropDatabase(upstream, database);
  return figures;
}
