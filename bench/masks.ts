/** What two hashed columns cost: the same copy and the same backlog, with a rule and without. */
import type { TableRule } from "../lib/domain/source/rules";
import type { JobView } from "../lib/domain/views/view";
import { until } from "../test/support/until";
import { Figures } from "./figures";
import { inTurn, TidemarkPeer } from "./peers";
import { secondsOf, untilRow, withClient, type Stage } from "./stage";

const RULE: TableRule = { table: "customer", columns: { name: "hash", email: "email" } };
const VERIFY_SECONDS_MAX = 3600;

function rowsSql(first: number | string, last: number | string): string {
  return `INSERT INTO customer SELECT n, 'Name ' || n, n || '@shop.test', md5(n::text), now(), n % 1000 FROM generate_series(${first}, ${last}) n`;
}

async function requireVerified({ product }: Stage, peer: TidemarkPeer): Promise<void> {
  const { id } = (await peer.call("/verify")) as JobView;
  const hasEnded = async (): Promise<JobView<"verify"> | false> => {
    const job = (await product.api("GET", `/jobs/${id}`)) as JobView<"verify">;
    return job.status !== "running" && job;
  };
  const { result, error } = await until("the verification ends", hasEnded, VERIFY_SECONDS_MAX, 500);
  if (!result?.equal) throw new Error(`The copy differs from the upstream: ${JSON.stringify(error ?? result)}`);
}

async function runOnce(stage: Stage, run: number, rows: number, figures: Figures): Promise<void> {
  const { upstream, destination } = stage;
  const database = await stage.newDatabase(upstream);
  await upstream.psql(
    database,
    `CREATE TABLE customer (id bigint PRIMARY KEY, name text, email text, address text, since timestamptz, points int);
     CREATE TABLE marker (run int PRIMARY KEY); ${rowsSql(1, rows)}; VACUUM ANALYZE`,
  );
  const masked = new TidemarkPeer(stage, database, await stage.newDatabase(destination), {
    name: "with the rule",
    rules: [RULE],
  });
  const plain = new TidemarkPeer(stage, database, await stage.newDatabase(destination), { name: "without" });
  const peers = inTurn([plain, masked], run);
  for (const peer of peers) {
    await stage.settle();
    figures.add(`snapshot ${peer.name}`, await secondsOf(() => peer.create()), "s");
    await peer.pause();
    await destination.query(peer.copy, "VACUUM ANALYZE");
  }
  await upstream.psql(
    database,
    `SET synchronous_commit = off;
     DO $$ BEGIN FOR i IN 1..${Math.ceil(rows / 200)} LOOP
       ${rowsSql(`${rows} + i * 50`, `${rows} + i * 50 + 49`)};
       UPDATE customer SET points = points + 1 WHERE id = ANY (ARRAY(SELECT 1 + floor(random() * ${rows})::int8 FROM generate_series(1, 20)));
       COMMIT;
     END LOOP; END $$;
     RESET synchronous_commit; INSERT INTO marker VALUES (1); VACUUM ANALYZE`,
  );
  for (const peer of peers) {
    await stage.settle();
    const seconds = await withClient(destination.url(peer.copy), (client) =>
      secondsOf(async () => {
        await peer.resume();
        await untilRow(client, "SELECT FROM marker");
      }),
    );
    figures.add(`backlog ${peer.name}`, seconds, "s");
    if (peer === masked && run === 0) await requireVerified(stage, peer);
    await peer.remove();
  }
  await stage.dropDatabase(upstream, database);
}

export async function measureMasks(stage: Stage, runs: number): Promise<Figures> {
  const rows = stage.scaled(2_000_000);
  const figures = new Figures(
    `Two hashed columns: a snapshot of ${rows} rows, and a backlog of ${rows / 4} inserts and ${rows / 10} updates`,
  );
  for (let run = 0; run < runs; run++) await runOnce(stage, run, rows, figures);
  return figures;
}
