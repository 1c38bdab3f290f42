import type { JobView } from "../lib/domain/views/view";
import { LIBRARY, READER, startLending } from "../test/cutover/library-database";
import { tableDifferences } from "../test/support/compare";
import { startPostgres, type TestPostgres } from "../test/support/postgres";
import { until } from "../test/support/until";
import { Figures } from "./figures";
import type { Stage } from "./stage";

const OWNER = "librarian";

async function cutOverOnce(stage: Stage, upstream: TestPostgres, name: string, figures: Figures): Promise<void> {
  const { destination, product } = stage;
  for (const server of [upstream, destination]) await server.createDatabase(name, `OWNER ${OWNER}`);
  await upstream.psql(name, LIBRARY, OWNER);
  const lending = startLending(upstream.url(name, OWNER));
  try {
    await product.api("POST", "/sources", {
      name,
      upstream_url: upstream.url(name, OWNER),
      destination_url: destination.url(name, OWNER),
    });
    await product.api("POST", `/sources/${name}/wait`, { timeout_seconds: 120 });
    await stage.settle();
    const { id } = (await product.api("POST", `/sources/${name}/cutover`, { stop_writers: true })) as JobView;
    const { result, error, created_at, ended_at } = await until("the cutover ends", async () => {
      const job = (await product.api("GET", `/jobs/${id}`)) as JobView<"cutover">;
      return job.status !== "running" && job;
    });
    if (error || result?.pause_seconds == null) throw new Error(`The cutover failed: ${JSON.stringify(error)}`);
    figures.add("write pause", result.pause_seconds, "s");
    figures.add("whole checklist", (Date.parse(String(ended_at)) - Date.parse(created_at)) / 1000, "s");
  } finally {
    await lending.stop();
  }
  const differences = await tableDifferences(upstream.url(name), destination.url(name));
  if (differences.length > 0) throw new Error(`The copy differs from the upstream: ${differences.join("; ")}`);
  await product.api("DELETE", `/sources/${name}`);
  await stage.dropDatabase(destination, name);
}

export async function measureCutover(stage: Stage, runs: number): Promise<Figures> {
  const figures = new Figures(
    "Cutover of a small database with views, triggers, partitions and foreign keys, 14 to 18 under traffic",
  );
  const upstream = await startPostgres({ major: 14, fsync: true });
  try {
    for (const server of [upstream, stage.destination])
      await server.query("postgres", `CREATE ROLE ${OWNER} LOGIN REPLICATION; CREATE ROLE ${READER}`);
    for (let run = 0; run < runs; run++) await cutOverOnce(stage, upstream, `library_${run}`, figures);
  } finally {
    await upstream.destroy();
  }
  return figures;
}
