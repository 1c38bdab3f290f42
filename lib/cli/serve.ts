import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf, ProblemError } from "../domain/problem";
import { migrateStore } from "../store/migrate";
import { openStore, type Store } from "../store/store";
import type { Launcher } from "../supervisor/launcher";
import { processLauncher } from "../supervisor/process-launcher";
import { Supervisor } from "../supervisor/supervisor";
import { withCleanups } from "./cleanups";
import { claimDataDirectory } from "./data-directory";
import { keepRunning } from "./keep-running";
import { untilAborted } from "./lifetime";
import { checkAddress, localUrl } from "./listen";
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
  await withCleanups(stop.signal, async (defer) => {
    defer(await claimDataDirectory(dataDirectory, { holdsStore: !options.storeUrl, lost: stop }));
    const address = await checkAddress(options.web);
    const secretKey = await loadSecretKey(dataDirectory);
    const token = await loadAdminToken(dataDirectory);

    let storeUrl = options.storeUrl;
    if (!storeUrl) {
      const privateStore = await startPrivateStore(dataDirectory, log);
      defer(privateStore.stop);
      storeUrl = privateStore.url;
    }
    const store = openStore({ url: storeUrl, secretKey, connectionsMax: STORE_CONNECTIONS_MAX });
    defer(() => Promise.race([store.close(), sleep(STORE_CLOSE_TIMEOUT_MS)]));
    await Promise.race([migrate(store), untilAborted(stop.signal)]);
    if (stop.signal.aborted) return;

    const { TIDEMARK_TOKEN: _token, TIDEMARK_DEMO: _demo, ...inherited } = process.env;
    const environment = { ...inherited, TIDEMARK_STORE_URL: storeUrl, TIDEMARK_SECRET_KEY: secretKey };
    const launcher = options.launcher ?? processLauncher({ entryFile: WORKER_ENTRY_FILE, environment });
    const supervisor = new Supervisor({ store, launcher, log });
    defer(() => supervisor.stop());
    await options.prepare?.(store);

    const webEnvironment = { ...environment, ...options.webEnvironment, TIDEMARK_TOKEN: token.value };
    defer(await keepRunning("The web server", webChild({ ...options.web, ...address }, webEnvironment), log));
    console.log(`\nTidemark is running at ${localUrl(address)}\n${signInAdvice(localUrl(address), token)}\n`);

    await untilAborted(stop.signal);
    log.info("Stopping");
  });
  if (stop.signal.reason instanceof ProblemError) throw stop.signal.reason;
}

async function migrate(store: Store): Promise<void> {
  try {
    await migrateStore(store, MIGRATIONS_FOLDER);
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

/** The token is shown when it is new and to a person at a terminal, but not again and again in a log. */
function signInAdvice(url: string, token: Awaited<ReturnType<typeof loadAdminToken>>): string {
  if (token.isNew || (token.isInFile && process.stdout.isTTY))
    return `Sign in: ${url}/sign-in#token=${encodeURIComponent(token.value)}`;
  return `Sign in with the token in ${token.origin}`;
}
