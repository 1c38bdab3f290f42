import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import path from "node:path";
import { readPostmasterLock } from "../../lib/cluster/cluster";
import { messageOf } from "../../lib/domain/problem";
import { descendantsOf, survivorsOf } from "../../test/support/processes";
import { startProduct } from "../../test/support/product";
import { Violation } from "../checks";
import type { Trial } from "../trial";
import { OFTEN, RARELY, SOMETIMES, type Fault } from "./fault";

const REPLACED_SECONDS_MAX = 30;

/** Signals one of the command's own processes, and waits until it has gone and the API answers again. */
async function end(trial: Trial, find: () => Promise<number | undefined>, signal: NodeJS.Signals): Promise<void> {
  const victim = await trial.until("the process runs", async () => {
    const pid = await find();
    return (await descendantsOf(trial.stage.product.pid)).find((each) => each.pid === pid);
  });
  process.kill(victim.pid, signal);
  await trial.until("it ends", async () => (await survivorsOf([victim])).length === 0);
  await trial.viewWhen("the API answers again", () => true);
}

async function webPid({ stage }: Trial): Promise<number | undefined> {
  return (await descendantsOf(stage.product.pid)).find(({ command }) => command.startsWith("tidemark web"))?.pid;
}

async function storePid({ stage }: Trial): Promise<number | undefined> {
  return (await readPostmasterLock(path.join(stage.product.dataDir, "store/data")))?.pid;
}

/** The supervisor kills a frozen worker in the end. One that a spare has replaced before that gets to thaw. */
async function freezeWorker(trial: Trial): Promise<void> {
  const pid = await trial.workerPid();
  const frozenAtMs = performance.now();
  process.kill(pid, "SIGSTOP");
  await trial.viewWhen("another worker takes over", ({ worker }) => worker.pid !== null && worker.pid !== pid);
  const seconds = (performance.now() - frozenAtMs) / 1000;
  if (seconds > REPLACED_SECONDS_MAX) throw new Violation(`A frozen worker was replaced after ${seconds.toFixed(0)} s`);
  await trial.settle();
  if ((await descendantsOf(trial.stage.product.pid)).some((each) => each.pid === pid)) process.kill(pid, "SIGCONT");
}

async function startSecondWorker(trial: Trial): Promise<void> {
  const { dataDir, cli } = trial.stage.product;
  const password = (await readFile(path.join(dataDir, "store-password"), "utf8")).trim();
  const store = await readPostmasterLock(path.join(dataDir, "store/data"));
  const rival = spawn(process.execPath, [cli, "worker", "--source", trial.name, "--data-dir", dataDir], {
    env: {
      NODE_ENV: "production",
      TIDEMARK_STORE_URL: `postgres://tidemark:${password}@127.0.0.1:${store?.port ?? 0}/postgres?sslmode=disable`,
    },
  });
  const ended = once(rival, "close");
  let output = "";
  for (const stream of [rival.stdout, rival.stderr]) stream.on("data", (text: Buffer) => (output += text.toString()));
  try {
    await trial.until("the second worker stands by", () =>
      output.includes("waits as a spare") ? Promise.resolve(true) : Promise.reject(new Error(output)),
    );
    await trial.settle();
    await freezeWorker(trial);
    await trial.settle();
  } finally {
    rival.kill();
    await ended;
  }
}

async function startSecondTidemark({ stage }: Trial): Promise<void> {
  const outcome = await startProduct({ dataDir: stage.product.dataDir }).then(
    (second) => second.stop().then(() => "It started."),
    messageOf,
  );
  if (!outcome.includes("Another Tidemark is running"))
    throw new Violation(`A second Tidemark was not refused: ${outcome}`);
}

export const PROCESS_FAULTS: Fault[] = [
  { name: "kill_worker", weight: OFTEN, inject: (trial) => trial.killWorker() },
  { name: "kill_web", weight: SOMETIMES / 2, inject: (trial) => end(trial, () => webPid(trial), "SIGKILL") },
  { name: "crash_store", weight: SOMETIMES, inject: (trial) => end(trial, () => storePid(trial), "SIGQUIT") },
  { name: "restart_store", weight: SOMETIMES, inject: (trial) => end(trial, () => storePid(trial), "SIGINT") },
  {
    name: "kill_parent",
    weight: RARELY,
    async inject({ stage: { product } }) {
      await product.stop("SIGKILL");
      await product.start();
    },
  },
  { name: "freeze_worker", weight: RARELY, inject: freezeWorker },
  { name: "second_worker", weight: 2 * RARELY, inject: startSecondWorker },
  { name: "second_tidemark", weight: RARELY, inject: startSecondTidemark },
];
