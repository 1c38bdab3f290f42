import path from "node:path";
import { quoteLiteral } from "../lib/postgres/quote";
import { initializePgbench } from "../test/support/pgbench";
import type { Stage } from "./stage";

/** Work that piles up while replication is paused. */
export interface Backlog {
  title: string;
  setUp(database: string): Promise<unknown>;
  writes: string;
  /** The least that a destination must do for as many such writes. Only `write` is timed. */
  alone: { prepare: string; write: string };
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
  const file = quoteLiteral(path.join(stage.destination.directory, "ready"));
  const accounts = (count: number): string =>
    `CREATE TABLE ready AS SELECT DISTINCT (${pick(scale * 100_000)})::int AS aid FROM generate_series(1, ${count}) ORDER BY 1`;
  const updateAccounts = `SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;
    UPDATE pgbench_accounts t SET abalance = abalance + 1 FROM ready WHERE t.aid = ready.aid`;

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
      alone: {
        prepare: accounts(transfers),
        write: `${updateAccounts}; INSERT INTO pgbench_history SELECT 1, 1, g, 1, now() FROM generate_series(1, ${transfers}) g`,
      },
    },
    updates: {
      title: `${updates} one-row updates on random keys`,
      setUp: pgbench,
      writes: transactions(
        updates,
        `a := ${pick(scale * 100_000)}; UPDATE pgbench_accounts SET abalance = i WHERE aid = a;`,
      ),
      alone: { prepare: accounts(updates), write: updateAccounts },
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
      alone: {
        prepare: `COPY (SELECT (SELECT coalesce(max(id), 0) FROM event) + g, ${pick(100_000)}, clock_timestamp(), round(random()::numeric * 1000, 2),
          repeat(md5(g::text), 2) FROM generate_series(1, ${batches * 100}) g) TO ${file}`,
        write: `COPY event FROM ${file}`,
      },
    },
    hot: {
      title: `${updates} updates to 100 hot rows`,
      setUp: sql(
        "CREATE TABLE counter (id int PRIMARY KEY, n bigint, at timestamptz); INSERT INTO counter SELECT generate_series(1, 100), 0",
      ),
      writes: transactions(updates, `a := ${pick(100)}; UPDATE counter SET n = n + 1, at = now() WHERE id = a;`),
      alone: { prepare: "SELECT", write: "UPDATE counter SET n = n + 1, at = now()" },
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
      alone: {
        prepare: `CREATE TABLE ready AS SELECT * FROM bag ORDER BY random() LIMIT ${Math.ceil(keyless / 10)}`,
        write: "DELETE FROM bag USING ready WHERE (bag.n, bag.v) = (ready.n, ready.v); INSERT INTO bag TABLE ready",
      },
    },
  };
}
