/** How a cutover's pause grows with the schema. */
import { setTimeout as sleep } from "node:timers/promises";
import type { JobView } from "../lib/domain/views/view";
import { tableDifferences } from "../test/support/compare";
import { TestPgBouncer } from "../test/support/pgbouncer";
import { startPostgres, type TestPostgres } from "../test/support/postgres";
import { until } from "../test/support/until";
import { Figures } from "./figures";
import { withClient, type Stage } from "./stage";

const OWNER = "mover";
const DATABASE = "wide";
const WRITE_GAP_MS = 10;
const PATIENCE_SECONDS = 1800;

function schemaOf(tables: number): string {
  const table = (n: number): string => `
    CREATE TABLE t${n} (id serial PRIMARY KEY, parent int REFERENCES t${n >> 1}, changed timestamptz);
    CREATE TRIGGER stamp BEFORE INSERT ON t${n} FOR EACH ROW EXECUTE FUNCTION stamp(); INSERT INTO t${n} DEFAULT VALUES;`;
  return `SET synchronous_commit = off;
    CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.changed := now(); RETURN NEW; END';
    ${Array.from({ length: tables }, (_, n) => table(n)).join("")}`;
}

/** Rejects if a write fails. */
function write(url: string, tables: number, stop: AbortSignal): Promise<void> {
  return withClient(url, async (client) => {
    while (!stop.aborted) {
      await client.query(`INSERT INTO t${Math.floor(Math.random() * tables)} (parent) VALUES (1)`);
      await sleep(WRITE_GAP_MS);
    }
  });
}

async function cutOver(
  { product }: Stage,
  source: string,
  body: object,
): Promise<NonNullable<JobView<"cutover">["result"]>> {
  const { id } = (await product.api("POST", `/sources/${source}/cutover`, body)) as JobView;
  const hasEnded = async (): Promise<JobView<"cutover"> | false> => {
    const job = (await product.api("GET", `/jobs/${id}`)) as JobView<"cutover">;
    return job.status !== "running" && job;
  };
  const { result, error } = await until("the cutover ends", hasEnded, PATIENCE_SECONDS, 1000);
  if (error || !result) throw new Error(`The cutover failed: ${JSON.stringify(error)}`);
  return result;
}

async function moveToAndFro(
  stage: Stage,
  servers: [TestPostgres, TestPostgres],
  tables: number,
  runs: number,
  figures: Figures,
): Promise<void> {
  const { product } = stage;
  const targetOf = ({ port }: TestPostgres): { port: number; database: string } => ({ port, database: DATABASE });
  for (const server of servers) await server.query("postgres", `CREATE ROLE ${OWNER} LOGIN REPLICATION`);
  for (const server of servers) await server.createDatabase(DATABASE, `OWNER ${OWNER}`);
  let [from, to] = servers;
  await from.psql(DATABASE, schemaOf(tables), OWNER);
  let source = DATABASE;
  await product.api("POST", "/sources", {
    name: source,
    upstream_url: from.url(DATABASE, OWNER),
    destination_url: to.url(DATABASE, OWNER),
  });
  const catchUp = (): Promise<unknown> =>
    product.api("POST", `/sources/${source}/wait`, { timeout_seconds: PATIENCE_SECONDS });
  const pooler = await TestPgBouncer.start(targetOf(from), OWNER);
  const over = new AbortController();
  const move = async (): Promise<void> => {
    const request = { reverse: true, pgbouncer: { urls: [pooler.consoleUrl], database: "shop" } };
    for (let run = 0; run < runs; run++, [from, to] = [to, from]) {
      await catchUp();
      await pooler.edit(targetOf(to));
      const { pause_seconds, pause_estimate, reverse_source } = await cutOver(stage, source, request);
      figures.add(run === 0 ? "the first move" : "each later move", pause_seconds ?? NaN, "s");
      if (run === 0) figures.add("its estimate", pause_estimate?.seconds ?? NaN, "s");
      source = String(reverse_source);
    }
    over.abort();
  };
  try {
    await catchUp();
    await Promise.all([write(pooler.url(), tables, over.signal), move()]);
    await catchUp();
  } finally {
    over.abort();
    await pooler.destroy();
  }
  const differences = await tableDifferences(from.url(DATABASE), to.url(DATABASE));
  if (differences.length > 0) throw new Error(`The two databases differ: ${differences.join("; ")}`);
  await product.api("POST", `/sources/${source}/finish`);
}

export async function measurePause(stage: Stage, runs: number, tables: number): Promise<Figures> {
  const figures = new Figures(
    `The pause with ${tables} tables, each with a sequence, a foreign key and a trigger: 14 to 18 and back, through PgBouncer`,
  );
  const settings = { shared_buffers: "512MB", max_wal_size: "4GB" };
  const start = (major: number): Promise<TestPostgres> => startPostgres({ major, fsync: true, settings });
  const servers = await Promise.all([start(14), start(18)]);
  try {
    await moveToAndFro(stage, servers, tables, runs, figures);
  } finally {
    await Promise.all(servers.map((server) => server.destroy()));
  }
  return figures;
}
