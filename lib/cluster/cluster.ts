import { spawn, type ChildProcess } from "node:child_process";
import { appendFile, open, readFile, rm, writeFile } from "node:fs/promises";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, ProblemError } from "../domain/problem";
import type { Binaries } from "./binaries";
import { asServerUser, giveToServerUser, runAsServerUser } from "./programs";

export type StopMode = "smart" | "fast" | "immediate";

export interface ClusterOptions {
  binaries: Binaries;
  /** The data directory. Its parent must belong to the server's user. */
  directory: string;
  logFile: string;
  port: number;
}

const STOP_SIGNALS = { smart: "SIGTERM", fast: "SIGINT", immediate: "SIGQUIT" } as const;
const SETTINGS_FILE = "tidemark.conf";
const START_TIMEOUT_MS = 300_000;
const STOP_TIMEOUT_MS = 30_000;
const POLL_MS = 20;
const LOG_TAIL_LINES = 8;

/** A PostgreSQL server on the loopback address, run as a child of this process and never outliving it for long. */
export class Cluster {
  readonly directory: string;
  readonly logFile: string;
  readonly port: number;
  readonly binaries: Binaries;
  /** Resolves when the server that was last started has ended, for whatever reason. */
  exited: Promise<void> = Promise.resolve();
  private postmaster: ChildProcess | null = null;

  constructor(options: ClusterOptions) {
    this.directory = options.directory;
    this.logFile = options.logFile;
    this.port = options.port;
    this.binaries = options.binaries;
  }

  /** The postmaster's process id while it runs. */
  get pid(): number | undefined {
    return this.postmaster?.pid;
  }

  binary(name: string): string {
    return path.join(this.binaries.directory, name);
  }

  /** Without a password, every local connection is trusted. A `disposable` cluster is not flushed to disk. */
  async initialize(options: { superuser: string; password?: string; disposable?: boolean }): Promise<void> {
    const args = ["--pgdata", this.directory, "--username", options.superuser, "--encoding=UTF8", "--locale=C"];
    if (options.disposable) args.push("--no-sync");
    const passwordFile = `${this.directory}.password`;
    try {
      if (options.password === undefined) args.push("--auth=trust");
      else {
        await writeFile(passwordFile, options.password, { mode: 0o600 });
        await giveToServerUser(passwordFile);
        args.push("--auth=scram-sha-256", "--pwfile", passwordFile);
      }
      await runAsServerUser(this.binary("initdb"), args);
    } finally {
      await rm(passwordFile, { force: true });
    }
    await appendFile(path.join(this.directory, "postgresql.conf"), `include_if_exists = '${SETTINGS_FILE}'\n`);
  }

  /** Makes this cluster a streaming standby. The password, if there is one, must be in `passwordFile`, as in .pgpass. */
  async initializeAsStandby(primary: { port: number; user: string; passwordFile?: string }): Promise<void> {
    const address = new URL(`postgres://${primary.user}@127.0.0.1:${primary.port}/`);
    if (primary.passwordFile) address.search = `passfile=${encodeURIComponent(primary.passwordFile)}`;
    await runAsServerUser(this.binary("pg_basebackup"), [
      ...["--dbname", address.href, "--pgdata", this.directory],
      ...["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-password"],
    ]);
  }

  /** Replaces the settings given before, from the next start on. ALTER SYSTEM overrides them. */
  async configure(settings: Readonly<Record<string, string>>): Promise<void> {
    const lines = Object.entries({ listen_addresses: "127.0.0.1", unix_socket_directories: "", ...settings }).map(
      ([name, value]) => `${name} = '${value.replaceAll(/['\\]/g, "$&$&")}'\n`,
    );
    const file = path.join(this.directory, SETTINGS_FILE);
    await writeFile(file, lines.join(""), { mode: 0o600 });
    await giveToServerUser(file);
  }

  /** Resolves once the server accepts connections. */
  async start(): Promise<void> {
    if (this.postmaster) return;
    const log = await open(this.logFile, "a", 0o600);
    // In a process group of its own, so that Ctrl-C reaches us alone and we stop its clients first.
    const postmaster = spawn(this.binary("postgres"), ["-D", this.directory, "-p", String(this.port)], {
      ...asServerUser(),
      detached: true,
      stdio: ["ignore", log.fd, log.fd],
    });
    let spawnFailure: string | undefined;
    this.postmaster = postmaster;
    this.exited = new Promise((resolve) => {
      postmaster.once("error", (error) => (spawnFailure = messageOf(error)));
      postmaster.once("close", () => {
        this.postmaster = null;
        resolve();
      });
    });
    stopWhenOrphaned(postmaster);
    await log.close();

    const deadline = performance.now() + START_TIMEOUT_MS;
    while (this.pid === postmaster.pid && this.pid !== undefined && performance.now() < deadline) {
      const lock = await readPostmasterLock(this.directory);
      if (lock && lock.pid === postmaster.pid && ["ready", "standby"].includes(lock.status)) return;
      await sleep(POLL_MS);
    }
    await this.stop("immediate");
    throw new ProblemError({
      code: "postgres_did_not_start",
      message: `PostgreSQL did not start in ${this.directory}:\n${spawnFailure ?? (await this.logTail())}`,
      hint: `Its log is ${this.logFile}.`,
    });
  }

  /** A shutdown that takes too long becomes an immediate one, from which the next start recovers. */
  async stop(mode: StopMode = "fast"): Promise<void> {
    const { postmaster } = this;
    if (!postmaster) return;
    postmaster.kill(STOP_SIGNALS[mode]);
    const timer = setTimeout(() => postmaster.kill(STOP_SIGNALS.immediate), STOP_TIMEOUT_MS);
    await this.exited;
    clearTimeout(timer);
  }

  async promote(): Promise<void> {
    await runAsServerUser(this.binary("pg_ctl"), ["promote", "--wait", "--pgdata", this.directory]);
  }

  private async logTail(): Promise<string> {
    return (await readFile(this.logFile, "utf8")).trimEnd().split("\n").slice(-LOG_TAIL_LINES).join("\n");
  }
}

/** What postmaster.pid says. It may have been left by a server that is gone. */
export async function readPostmasterLock(
  directory: string,
): Promise<{ pid: number; port: number; status: string } | null> {
  const text = await readFile(path.join(directory, "postmaster.pid"), "utf8").catch(() => null);
  if (text === null) return null;
  const lines = text.split("\n");
  return { pid: Number(lines[0]), port: Number(lines[3]), status: lines[7]?.trim() ?? "" };
}

/** A shell waits on a pipe from us. If the pipe closes with no line sent, we were killed, and it stops the server. */
function stopWhenOrphaned(postmaster: ChildProcess): void {
  if (postmaster.pid === undefined) return;
  const watcher = spawn("/bin/sh", ["-c", 'read -r line || kill -INT "$0"', String(postmaster.pid)], {
    ...asServerUser(),
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  // Losing the watcher harms nothing else.
  watcher.on("error", () => undefined);
  watcher.stdin.on("error", () => undefined);
  postmaster.once("close", () => watcher.stdin.end("\n"));
}
