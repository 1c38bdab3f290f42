import { existsSync } from "node:fs";
import { createServer } from "node:http";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf, ProblemError } from "../domain/problem";
import { sqlStateOf } from "../postgres/sqlstate";
import { checkStoreVersion } from "../store/migrate";
import { readSourceByName } from "../store/sources/sources";
import { openStore, type Store } from "../store/store";
import { WORKER_STORE_CONNECTIONS_MAX } from "../store/workers/worker-link";
import { runExternalWorker } from "../worker/runtime/lease";
import { untilAborted } from "./lifetime";
import { listen, type Address } from "./listen";
import { createLog, logStrayOutput } from "./log";
import { checkStoreUrl } from "./options";
import { MIGRATIONS_FOLDER } from "./package-root";
import { loadSecretKey } from "./secrets";

export interface WorkerCommandOptions {
  source: string;
  storeUrl?: string;
  dataDir: string;
  passwordDir?: string;
  probePort?: number;
  probeHost: string;
}

/** A store that is starting at the same time is waited for. After this long, the address is probably wrong. */
const STORE_WAIT_MS = 15_000;
const STORE_RETRY_MS = 500;
/** Authorization, no such database, no privilege. */
const REFUSED_STATES = /^(28|3D|42501)/;

/** `tidemark worker`. The work runs in this very process, so that a signal to it reaches all of the worker. */
export async function runWorkerCommand(options: WorkerCommandOptions, signal: AbortSignal): Promise<void> {
  const log = createLog("worker").child({ source: options.source });
  logStrayOutput(log);
  const url = checkStoreUrl(options.storeUrl);
  if (!url)
    throw new ProblemError({
      code: "bad_setting",
      message: "A worker needs the store's address.",
      hint: "Give it the web server's --store-url, or set TIDEMARK_STORE_URL.",
    });
  const secretKey = await existingSecretKey(options.dataDir);
  const store = openStore({ url, secretKey, connectionsMax: WORKER_STORE_CONNECTIONS_MAX });

  let isReady = false;
  if (options.probePort !== undefined)
    await answerProbes({ host: options.probeHost, port: options.probePort }, () => isReady);
  const sourceId = await Promise.race([findSource(store, options.source.trim(), log), untilAborted(signal)]);
  if (!sourceId) return;
  isReady = true;
  await runExternalWorker({ store, sourceId, log, signal });
}

/** A new key would open nothing. */
function existingSecretKey(dataDirectory: string): Promise<string> {
  const file = path.join(dataDirectory, "secret-key");
  if (process.env.TIDEMARK_SECRET_KEY?.trim() || existsSync(file)) return loadSecretKey(dataDirectory);
  throw new ProblemError({
    code: "bad_setting",
    message: `A worker needs the web server's secret key, but TIDEMARK_SECRET_KEY is not set and ${file} does not exist.`,
    hint: "Set TIDEMARK_SECRET_KEY to the web server's, or name the web server's data directory with --data-dir.",
  });
}

async function findSource(store: Store, name: string, log: Logger): Promise<string> {
  const deadline = performance.now() + STORE_WAIT_MS;
  for (let isFirst = true; ; isFirst = false) {
    try {
      await checkStoreVersion(store, MIGRATIONS_FOLDER);
      const source = await store.read((db) => readSourceByName(db, name));
      if (source) return source.id;
      throw new ProblemError({
        code: "unknown_source",
        message: `The store has no source named "${name}".`,
        hint: "Check the name and --store-url. A source must be created before its worker is started.",
      });
    } catch (error) {
      if (error instanceof ProblemError) throw error;
      const message = `The store cannot be reached: ${messageOf(error)}`;
      if (REFUSED_STATES.test(sqlStateOf(error) ?? "") || performance.now() > deadline)
        throw new ProblemError({ code: "store_unusable", message, hint: "Give it the web server's --store-url." });
      if (isFirst) log.warn(message);
      await sleep(STORE_RETRY_MS);
    }
  }
}

/** Neither answer asks the store or the databases: a restart mends no outage of theirs, and would stop the copying. */
function answerProbes(address: Address, isReady: () => boolean): Promise<void> {
  const server = createServer((request, response) => {
    const answers: Record<string, number> = { "/live": 200, "/ready": isReady() ? 200 : 503 };
    response.writeHead(answers[request.url ?? ""] ?? 404).end();
  });
  return listen(server, address);
}
