import { existsSync } from "node:fs";
import { mkdir, readFile, realpath, rename, stat } from "node:fs/promises";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { findBinaries } from "../cluster/binaries";
import { Cluster, readPostmasterLock } from "../cluster/cluster";
import { freePort } from "../cluster/free-port";
import { giveToServerUser } from "../cluster/programs";
import { removeDirectory } from "../cluster/scratch-directory";
import { MIB, SOURCES_MAX, STORE_CONNECTIONS_PER_SOURCE } from "../domain/limits";
import { ProblemError } from "../domain/problem";
import { Connection } from "../postgres/connection";
import { STORE_MAJOR_MIN } from "../postgres/features";
import { keepRunning } from "./keep-running";
import { secretInFile } from "./secrets";

const USER = "tidemark";
const OTHER_CONNECTIONS = 100;
const SETTINGS = {
  shared_buffers: "32MB",
  max_connections: String(SOURCES_MAX * STORE_CONNECTIONS_PER_SOURCE + OTHER_CONNECTIONS),
  max_wal_size: "256MB",
  log_checkpoints: "off",
};
const LOG_BYTES_MAX = 10 * MIB;
const LEFTOVER_TIMEOUT_MS = 30_000;
const POLL_MS = 100;

/** Runs the cluster in `store/` of a data directory that the caller has claimed, creating it the first time. */
export async function startPrivateStore(
  dataDirectory: string,
  log: Logger,
): Promise<{ url: string; stop: () => Promise<void> }> {
  const home = path.join(dataDirectory, "store");
  const directory = path.join(home, "data");
  const logFile = path.join(home, "postgres.log");
  const exists = existsSync(directory);
  const password = await loadPassword(path.join(dataDirectory, "store-password"), exists);
  const urlAt = (port: number): string => `postgres://${USER}:${password}@127.0.0.1:${port}/postgres?sslmode=disable`;

  const wanted = exists
    ? { major: Number(await readFile(path.join(directory, "PG_VERSION"), "utf8")) }
    : { majorMin: STORE_MAJOR_MIN };
  const binaries = await findBinaries(wanted, log.info.bind(log));
  const cluster = new Cluster({ binaries, directory, logFile, port: await freePort() });

  if (!exists) {
    log.info(`Creating the store in ${home} with PostgreSQL ${binaries.major}`);
    await mkdir(home, { recursive: true, mode: 0o700 });
    await giveToServerUser(home);
    // Made aside, so that a first start that is cut short leaves no half of a store.
    const draft = new Cluster({ binaries, directory: `${directory}.new`, logFile, port: cluster.port });
    await removeDirectory(draft.directory);
    await draft.initialize({ superuser: USER, password });
    await rename(draft.directory, directory);
  }
  await cluster.configure(SETTINGS);

  const stop = await keepRunning(
    "The store",
    {
      async start() {
        await stopLeftoverServer(directory, urlAt);
        if (existsSync(logFile) && (await stat(logFile)).size > LOG_BYTES_MAX) await rename(logFile, `${logFile}.old`);
        await cluster.start();
        return { ended: cluster.exited.then(() => "ended") };
      },
      stop: () => cluster.stop(),
    },
    log,
  );
  return { url: urlAt(cluster.port), stop };
}

async function loadPassword(file: string, storeExists: boolean): Promise<string> {
  if (!storeExists || existsSync(file)) return (await secretInFile(file, "hex")).value;
  throw new ProblemError({
    code: "store_password_missing",
    message: `The store's password file ${file} is missing.`,
    hint: "Restore it from a backup of the data directory.",
  });
}

/**
 * Stops a server that outlived an earlier Tidemark. The process id in postmaster.pid may be anybody's by now, so only
 * a server that takes our password is signalled. Whether a lock file left after that is stale, PostgreSQL decides.
 */
async function stopLeftoverServer(directory: string, urlAt: (port: number) => string): Promise<void> {
  const deadline = performance.now() + LEFTOVER_TIMEOUT_MS;
  while (performance.now() < deadline) {
    const lock = await readPostmasterLock(directory);
    if (!lock || !isAlive(lock.pid)) return;
    await sleep(POLL_MS);
    if (lock.status === "stopping") continue;
    try {
      const ours = await Connection.using(urlAt(lock.port), { applicationName: "tidemark" }, (connection) =>
        connection.row<{ directory: string }>("SELECT current_setting('data_directory') AS directory"),
      );
      // A copy of a live data directory has the original's password and lock file.
      if ((await realpath(ours.directory)) !== (await realpath(directory))) return;
      process.kill(lock.pid, "SIGINT");
    } catch (error) {
      const isStartingOrStopping = (error as { code?: string }).code === "57P03";
      if (!isStartingOrStopping) return;
    }
  }
}

function isAlive(pid: number): boolean {
  try {
    return pid > 0 && process.kill(pid, 0);
  } catch {
    return false;
  }
}
