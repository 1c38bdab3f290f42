import { initializePgbench } from "../test/support/pgbench";
import type { Stage } from "./stage";

/** Work that piles up while replication is paused. */
export interface Backlog {
  title: string;
  setUp(database: string): Promise<unknown>;
  writes: string;
  /** It updates or deletes in a table that has no key. */
  changesKeyless?: true;
}

/** Commits inside the server, which makes a backlog far sooner than a client could. */
function transactions(count: number, body: string): string {
  return `DO $$ DECLARE a int; b int; c int; delta int; BEGIN FOR i IN 1..${count} LOOP ${body} COMMIT; END LOOP; END $$`;
}

function pick(count: number): string {
  return `1 + floor(random() * ${count})`;
}

export function backlogs(stage: Stage): Record<"pgbench" | "updates" | "inserts" | "hot" | "keyless", Backlog> {
  const scale = stage.scaled(20);
  const pgbench = (database: string): Promise<void> => initializePgbench(stage.upstream, database, { scale });
  const sql = (script: string) => (database: string) => stage.upstream.psql(database, script);
  const [transfers, updates, batches, keyless] = [200_000, 400_000, 10_000, 100_000].map((count) =>
    stage.scaled(count),
  ) as [number, number, number, number];

  return {
    pgbench: {
      title: `${transfers} pgbench transactions`,
      setUp: pgbench,
      writes: transactions(
        transfers,
        `a := ${pick(scale * 100_000)}; b := ${pick(scale)}; c := ${pick(scale * 10)}; delta := ${pick(10_000)} - 5000;
           UPDATE pgbench_accounts SET abalance = abalance + delta WHERE aid = a;
           UPDATE pgbench_tellers SET tbalance = tbalance + delta WHERE tid = c;
           UPDATE pgbench_branches SET bbalance = bbalance + delta WHERE bid = b;
           INSERT INTO pgbench_history (tid, bid, aid, delta, mtime) VALUES (c, b, a, delta, now());`,
      ),
    },
    updates: {
      title: `${updates} one-row updates on random keys`,
      setUp: pgbench,
      writes: transactions(
        updates,
        `a := ${pick(scale * 100_000)}; UPDATE pgbench_accounts SET abalance = i WHERE aid = a;`,
      ),
    },
    inserts: {
      title: `${batches * 100} inserts, 100 a transaction, into a table with two indexes`,
      setUp:
        sql(`CREATE TABLE event (id bigserial PRIMARY KEY, account int NOT NULL, at timestamptz NOT NULL, amount numeric(12, 2), note text);
                  CREATE INDEX ON event (account, at)`),
      writes: transactions(
        batches,
        `INSERT INTO event (account, at, amount, note)
           SELECT ${pick(100_000)}, clock_timestamp(), random() * 1000, repeat(md5(g::text), 2) FROM generate_series(1, 100) g;`,
      ),
    },
    hot: {
      title: `${updates} updates to 100 hot rows`,
      setUp: sql(
        "CREATE TABLE counter (id int PRIMARY KEY, n bigint, at timestamptz); INSERT INTO counter SELECT generate_series(1, 100), 0",
      ),
      writes: transactions(updates, `a := ${pick(100)}; UPDATE counter SET n = n + 1, at = now() WHERE id = a;`),
    },
    keyless: {
      changesKeyless: true,
      title: `${Math.ceil(keyless / 10)} updates and deletes on a keyless table of ${keyless} rows`,
      setUp: sql(`CREATE TABLE bag AS SELECT g AS n, md5(g::text) AS v FROM generate_series(1, ${keyless}) g;
                  ALTER TABLE bag REPLICA IDENTITY FULL`),
      writes: `DO $$ DECLARE place tid; i int := 0; BEGIN
          FOR place IN SELECT ctid FROM bag ORDER BY random() LIMIT ${Math.ceil(keyless / 10)} LOOP
            i := i + 1;
            IF i % 2 = 0 THEN DELETE FROM bag WHERE ctid = place; ELSE UPDATE bag SET v = md5(v) WHERE ctid = place; END IF;
            COMMIT;
          END LOOP;
          INSERT INTO bag SELECT -g, md5(random()::text) FROM generate_series(1, i / 2) g;
        END $$`,
    },
  };
}
