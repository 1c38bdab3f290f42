import os from "node:os";
import { Command, Option } from "commander";
import * as z from "zod";
import { backlogs } from "./backlogs";
import { measureCatchUp, measureDistantDestination } from "./catch-up";
import { measureCutover } from "./cutover";
import type { Figures } from "./figures";
import { measureLargeTransaction } from "./large-transaction";
import { measureLongCopy } from "./long-copy";
import { measureMasks } from "./masks";
import { measureMemory } from "./memory";
import { measurePause } from "./pause";
import { measureManyTables, measureSnapshot } from "./snapshot";
import { measureSources } from "./sources";
import { Stage } from "./stage";
import { measureLatency, measureRefresh } from "./under-traffic";

type Workload = (stage: Stage, runs: number) => Promise<Figures>;

const catchUp =
  (name: keyof ReturnType<typeof backlogs>): Workload =>
  (stage, runs) =>
    measureCatchUp(stage, runs, backlogs(stage)[name]);

const WORKLOADS: Record<string, Workload> = {
  snapshot: measureSnapshot,
  pgbench: catchUp("pgbench"),
  updates: catchUp("updates"),
  inserts: catchUp("inserts"),
  hot: catchUp("hot"),
  keyless: catchUp("keyless"),
  distant: (stage, runs) => measureDistantDestination(stage, runs, backlogs(stage).pgbench),
  masks: measureMasks,
  memory: measureMemory,
  latency: measureLatency,
  large: (stage, runs) => measureLargeTransaction(stage, runs, backlogs(stage).inserts),
  refresh: measureRefresh,
  "long-copy": measureLongCopy,
  cutover: measureCutover,
  pause: (stage, runs) => measurePause(stage, runs, stage.scaled(2000)),
  pause6000: (stage, runs) => measurePause(stage, runs, stage.scaled(6000)),
  tables: measureManyTables,
  sources: measureSources,
};

const command = new Command("npm run bench --")
  .description("Measures Tidemark beside a native subscription, on PostgreSQL servers of its own with fsync on.")
  .addOption(new Option("--only <workloads...>", "run only these").choices(Object.keys(WORKLOADS)))
  .option("--runs <count>", "runs of each workload", "3")
  .option("--size <factor>", "scales rows, tables and backlogs", "1")
  .option("--major <version>", "of both servers; pgcopydb and pglogical join where they are installed for it", "18")
  .option("--alone", "time copies and keyed backlogs without the peers, as when only the scaling matters")
  .parse();
const { only, runs, size, major, alone } = z
  .object({
    only: z.array(z.string()).optional(),
    runs: z.coerce.number().int().positive(),
    size: z.coerce.number().positive(),
    major: z.coerce.number().int(),
    alone: z.boolean().optional(),
  })
  .parse(command.opts());

await Stage.using({ size, major, alone }, async (stage) => {
  const version = await stage.upstream.psql("postgres", "SHOW server_version");
  const machine = `${os.availableParallelism()} cores of ${os.cpus()[0]?.model ?? "unknown make"}, ${Math.round(os.totalmem() / 2 ** 30)} GiB`;
  console.log(
    `PostgreSQL ${version.trim()}, Node ${process.version}, ${machine}. Medians of ${runs}, with least and greatest.`,
  );
  for (const [name, measure] of Object.entries(WORKLOADS))
    if (only?.includes(name) ?? true) console.log(`\n${String(await measure(stage, runs))}`);
});
