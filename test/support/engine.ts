import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import path from "node:path";
import pino from "pino";
import { withoutPostgresVariables } from "../../lib/cluster/programs";
import { makeScratchDirectory, removeDirectory } from "../../lib/cluster/scratch-directory";
import { migrateStore } from "../../lib/store/migrate";
import { openStore, type Store } from "../../lib/store/store";
import { processLauncher } from "../../lib/supervisor/process-launcher";
import { Supervisor } from "../../lib/supervisor/supervisor";
import { bundle } from "../../scripts/bundle.mjs";
import { startPostgres, type TestPostgres } from "./postgres";
import { cachedForRun } from "./run-cache";

export interface Engine {
  /** What lib/operations takes. */
  store: Store;
  /** The server that holds the store, for tests that stop it. */
  storeServer: TestPostgres;
  /** All that the supervisor and the workers have written so far. TIDEMARK_TEST_LOG=1 also prints it as it comes. */
  log(): string;
  /** Stops the supervisor and every worker, and starts again. `whileStopped` runs in between. */
  restart(whileStopped?: () => Promise<unknown>): Promise<void>;
  stop(): Promise<void>;
}

const MIGRATIONS = path.join(import.meta.dirname, "../../drizzle");

async function bundleWorker(directory: string): Promise<void> {
  await writeFile(path.join(directory, "package.json"), JSON.stringify({ type: "module" }));
  await bundle(directory, ["worker"]);
}

/** Tidemark without its web server: a store, the supervisor in this process, and forked workers. */
export async function startEngine({ env }: { env?: Record<string, string> } = {}): Promise<Engine> {
  const directory = await makeScratchDirectory("tidemark-engine-");
  const storeServer = await startPostgres({ settings: { shared_buffers: "16MB" } });
  const secretKey = randomBytes(32).toString("base64");
  const store = openStore({ url: storeServer.url(), secretKey });
  const cleanUp = async () => {
    await store.close();
    await storeServer.destroy();
    await removeDirectory(directory);
  };
  let built: string | null;
  try {
    built = await cachedForRun("worker", bundleWorker);
    if (!built) await bundleWorker(directory);
    await migrateStore(store, MIGRATIONS);
  } catch (error) {
    await cleanUp();
    throw error;
  }

  let output = "";
  const write = (text: string) => {
    output += text;
    if (process.env.TIDEMARK_TEST_LOG) process.stderr.write(text);
  };
  const launcher = processLauncher({
    entryFile: path.join(built ?? directory, "worker.js"),
    environment: {
      ...withoutPostgresVariables(process.env),
      TIDEMARK_STORE_URL: storeServer.url(),
      TIDEMARK_SECRET_KEY: secretKey,
      ...env,
    },
    onOutput: write,
  });
  const supervise = () => new Supervisor({ store, launcher, log: pino({ name: "supervisor", base: {} }, { write }) });
  let supervisor = supervise();

  return {
    store,
    storeServer,
    log: () => output,
    async restart(whileStopped) {
      await supervisor.stop();
      try {
        await whileStopped?.();
      } finally {
        supervisor = supervise();
      }
    },
    async stop() {
      await supervisor.stop();
      await cleanUp();
    },
  };
}
