import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf, ProblemError } from "../domain/problem";
import { runAlerts } from "../operations/monitoring/alerts/run-alerts";
import { migrateStore } from "../store/migrate";
import { openStore, type Store } from "../store/store";
import { checkOtherServersKeys } from "../store/workers/supervision";
import type { Launcher } from "../supervisor/launcher";
import { processLauncher } from "../supervisor/process-launcher";
import { Supervisor } from "../supervisor/supervisor";
import { announce } from "./announce";
import { withCleanups } from "./cleanups";
import { claimDataDirectory } from "./data-directory";
import { keepRunning } from "./keep-running";
import { untilAborted } from "./lifetime";
import { checkAddress, localUrl } from "./listen";
import { logStrayOutput } from "./log";
import { MIGRATIONS_FOLDER, WORKER_ENTRY_FILE } from "./package-root";
import { startPrivateStore } from "./private-store";
import { loadAdminToken, loadSecretKey } from "./secrets";
import { webChild, type WebSettings } from "./web-child";

export interface ServeOptions {
  web: WebSettings;
  dataDirectory: string;
  storeUrl?: string;
  /** Without it, workers are children of this process. */
  launcher?: Launcher;
  log: Logger;
  /** Aborted to stop. */
  stop: AbortController;
  /** Added to the web server's environment. */
  webEnvironment?: Record<string, string>;
  /** Runs once the store is ready, before anybody is let in. */
  prepare?: (store: Store) => Promise<void>;
}

const STORE_CONNECTIONS_MAX = 4;
const STORE_CLOSE_TIMEOUT_MS = 1000;

/** Runs the store, the supervisor and the web server until told to stop, and leaves no process behind. */
export async function serve(options: ServeOptions): Promise<void> {
  const { dataDirectory, log, stop } = options;
  logStrayOutput(log);
  await withCleanups(stop.signal, async (defer) => {
    defer(await claimDataDirectory(dataDirectory, { holdsStore: !options.storeUrl, lost: stop }));
    const address = await checkAddress(options.web);
    const secretKey = await loadSecretKey(dataDirectory);

    let storeUrl = options.storeUrl;
    if (!storeUrl) {
      const privateStore = await startPrivateStore(dataDirectory, log);
      defer(privateStore.stop);
      storeUrl = privateStore.url;
    }
    const store = openStore({ url: storeUrl, secretKey, connectionsMax: STORE_CONNECTIONS_MAX });
    defer(() => Promise.race([store.close(), sleep(STORE_CLOSE_TIMEOUT_MS)]));
    await Promise.race([prepareStore(store), untilAborted(stop.signal)]);
    if (stop.signal.aborted) return;
    // A new token's link is shown only by the start that made it, so that start must not fail on the store.
    const token = await loadAdminToken(dataDirectory);

    const { TIDEMARK_TOKEN: _token, TIDEMARK_DEMO: _demo, ...inherited } = process.env;
    const environment = { ...inherited, TIDEMARK_STORE_URL: storeUrl, TIDEMARK_SECRET_KEY: secretKey };
    const launcher = options.launcher ?? processLauncher({ entryFile: WORKER_ENTRY_FILE, environment });
    const supervisor = new Supervisor({ store, launcher, log });
    defer(() => supervisor.stop());
    defer(runAlerts(store, log));
    await options.prepare?.(store);

    const webEnvironment = { ...environment, ...options.webEnvironment, TIDEMARK_TOKEN: token.value };
    defer(await keepRunning("The web server", webChild({ ...options.web, ...address }, webEnvironment), log));
    announce(localUrl(address), token, log);

    await untilAborted(stop.signal);
    log.info("Stopping");
  });
  if (stop.signal.reason instanceof ProblemError) throw stop.signal.reason;
}

async function prepareStore(store: Store): Promise<void> {
  try {
    await migrateStore(store, MIGRATIONS_FOLDER);
    await checkOtherServersKeys(store);
  } catch (error) {
    if (error instanceof ProblemError) throw error;
    // Drizzle's own message is the whole statement; the server's is its cause.
    const cause = error instanceof Error && error.cause ? error.cause : error;
    throw new ProblemError({
      code: "store_unusable",
      message: `The store could not be prepared: ${messageOf(cause)}`,
      hint: "With --store-url, name a PostgreSQL database that is running and in which that role may create schemas and tables.",
    });
  }
}
