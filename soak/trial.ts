/** One source's life, from its creation to its cutover or its return, and what faults may do to it or ask of it. */
import { setTimeout as sleep } from "node:timers/promises";
import { Mutex } from "async-mutex";
import { KIB } from "../lib/domain/limits";
import { messageOf } from "../lib/domain/problem";
import type { JobView, SourceView } from "../lib/domain/views/view";
import { descendantsOf } from "../test/support/processes";
import { Checks, type Readings } from "./checks";
import { Database, OWNER } from "./database";
import { SMALL_TABLESPACE, type Stage } from "./stage";
import { BANK_TABLES, SCHEMA, Traffic } from "./traffic";

export type SideName = "upstream" | "destination";

export interface TrialSetting {
  name: string;
  seed: number;
  inOneCluster: boolean;
}

export const PATIENCE_SECONDS = 180;
const POLL_MS = 80;
/** An answer of the API costs more than a query. */
const API_POLL_MS = 300;

export class Trial {
  readonly name: string;
  /** Of the source that a cutover with a way back makes. */
  readonly reverseName: string;
  readonly upstream: Database;
  readonly destination: Database;
  readonly traffic: Traffic;
  readonly checks: Checks;
  /** Held by whoever takes a table out, or needs all of them in. */
  readonly tableChoice = new Mutex();
  private readonly failure = new AbortController();
  private readonly lastKilled = new Map<string, number>();

  constructor(
    readonly stage: Stage,
    { name, seed, inOneCluster }: TrialSetting,
    readonly readings: Readings,
    stop: AbortSignal,
  ) {
    this.name = name;
    this.reverseName = `${name}_back`;
    const upstreamHost = inOneCluster ? stage.destination : stage.upstream;
    this.upstream = new Database(upstreamHost, name);
    this.destination = new Database(stage.destination, `${name}_copy`);
    this.traffic = new Traffic(this.upstream, seed);
    this.checks = new Checks(this, readings);
    stop.addEventListener(
      "abort",
      () => {
        this.fail(new Error("The run was interrupted"));
      },
      { signal: this.signal },
    );
  }

  /** Aborts with the first failure, or when the trial is over. */
  get signal(): AbortSignal {
    return this.failure.signal;
  }

  fail(error: unknown): void {
    this.failure.abort(error);
  }

  async createDatabases(): Promise<void> {
    const { upstream, destination, stage } = this;
    await upstream.administer(`CREATE DATABASE ${upstream.name} OWNER ${OWNER}`);
    await destination.administer(
      `CREATE DATABASE ${destination.name} OWNER ${OWNER} ${stage.disk ? `TABLESPACE ${SMALL_TABLESPACE}` : ""}`,
      // A worker that took this over would lose acknowledged commits in the destination's crashes.
      `ALTER DATABASE ${destination.name} SET synchronous_commit = off`,
    );
    await upstream.pool.query(SCHEMA);
  }

  async createSource(): Promise<void> {
    await this.stage.product.api("POST", "/sources", {
      name: this.name,
      upstream_url: this.upstream.urlForTidemark,
      destination_url: this.destination.urlForTidemark,
      copy_connections: 2,
      parallel_copy_bytes_min: 64 * KIB,
    });
  }

  /** A route of a source. */
  api<Answer>(method: string, route: string, body?: object, source = this.name): Promise<Answer> {
    return this.stage.product.api(method, `/sources/${source}${route}`, body) as Promise<Answer>;
  }

  view(source = this.name): Promise<SourceView> {
    return this.api("GET", "", undefined, source);
  }

  /** Polls until `check` gives something truthy. One that throws is "not yet": faults make most things fail for a while. */
  async until<Value>(what: string, check: () => Promise<Value>, gapMs = POLL_MS): Promise<NonNullable<Value>> {
    for (const deadline = performance.now() + PATIENCE_SECONDS * 1000; ;) {
      this.signal.throwIfAborted();
      let cause = "";
      const value = await check().catch((error: unknown) => void (cause = ` (${messageOf(error)})`));
      if (value) return value;
      if (performance.now() > deadline) throw new Error(`Waited ${PATIENCE_SECONDS} s in vain: ${what}${cause}`);
      await sleep(gapMs);
    }
  }

  /** Gives up on `promise` as `until` would. */
  async awaiting<Value>(what: string, promise: Promise<Value>): Promise<Value> {
    let isSettled = false;
    const settled = promise.finally(() => (isSettled = true));
    await Promise.race([settled, this.until(what, () => Promise.resolve(isSettled))]);
    return settled;
  }

  async viewWhen(what: string, holds: (view: SourceView) => boolean): Promise<SourceView> {
    const check = async (): Promise<SourceView | null> => {
      const view = await this.view();
      return holds(view) ? view : null;
    };
    return this.until(what, check, API_POLL_MS);
  }

  /** Asks until the request is taken. A refusal with the code `alreadyDone` means that an earlier one's answer was lost. */
  async insist(route: string, body: object, alreadyDone?: string): Promise<void> {
    const ask = (): Promise<unknown> =>
      this.api("POST", route, body).catch((error: unknown) => {
        if (alreadyDone === undefined || !messageOf(error).includes(`"${alreadyDone}"`)) throw error;
        return true;
      });
    await this.until(`${route} is taken`, ask, API_POLL_MS);
  }

  /** Starts a job, and gives it once it has ended. */
  async runJob<Kind extends "refresh" | "verify" | "cutover">(
    kind: Kind,
    body: object,
    source = this.name,
  ): Promise<JobView<Kind>> {
    const { id } = await this.until(
      `a ${kind} starts`,
      () => this.api<JobView>("POST", `/${kind}`, body, source),
      API_POLL_MS,
    );
    const ended = async (): Promise<JobView<Kind> | null> => {
      const job = (await this.stage.product.api("GET", `/jobs/${id}`)) as JobView<Kind>;
      return job.status === "running" ? null : job;
    };
    return this.until(`the ${kind} ends`, ended, API_POLL_MS);
  }

  /** It may find differences: a table that is held lacks its parked changes. */
  async refresh(tables: string[]): Promise<void> {
    const { error } = await this.runJob("refresh", { tables });
    if (error) throw new Error(`A refresh of ${tables.join(", ")} failed: ${JSON.stringify(error)}`);
  }

  /** Removes a table from the source, the publications and the destination, and adds it again. */
  addAgain(table: string): Promise<void> {
    const { upstream, destination } = this;
    const isExport = "SELECT count(*) > 0 FROM tidemark.exports WHERE schema_name || '.' || table_name = $1";
    const isPublished = "SELECT count(*) > 0 FROM pg_publication_rel WHERE prrelid = $1::regclass";
    return this.tableChoice.runExclusive(async () => {
      await this.insist("/tables/remove", { tables: [table] }, "not_an_export");
      await this.until(`${table} is let go`, async () => {
        if ((await destination.value(isExport, [table])) || (await upstream.value(isPublished, [table]))) return false;
        return destination.rows(`DROP TABLE IF EXISTS ${table}`);
      });
      await this.insist("/tables/add", { tables: [table] }, "already_present");
      await this.until(`${table} streams again`, () => this.areStreaming([table]));
    });
  }

  /** Makes a copy of `bank.accounts` take several snapshots. */
  async inSlices(work: () => Promise<void>): Promise<void> {
    const limit = (body: object): Promise<unknown> =>
      this.until("the limits are taken", () => this.api("PATCH", "", body), API_POLL_MS);
    await limit({ copy_bytes_per_second_max: 48 * KIB, snapshot_seconds_max: 1 });
    await work();
    await limit({ copy_bytes_per_second_max: null, snapshot_seconds_max: 900 });
  }

  /** Locks a table in the destination, against writers only, until it has been held and has parked changes. */
  async holdBack(table: string): Promise<void> {
    const locker = await this.until("the destination answers", () => this.destination.pool.connect());
    try {
      await locker.query(`BEGIN; LOCK ${table} IN SHARE MODE`);
      await this.until(`${table} parks its changes`, () =>
        this.destination.value(
          `SELECT count(*) > 1 FROM tidemark.exports e JOIN tidemark.parked ON export_id = e.id
           WHERE schema_name || '.' || table_name = $1 AND state ->> 'status' = 'held'`,
          [table],
        ),
      );
    } finally {
      locker.release(true);
    }
  }

  /** Waits until a transfer that is still to come has arrived, and the bank's tables stream. */
  async settle(): Promise<void> {
    const transfers = "SELECT transfers FROM bank.tally";
    const now = await this.until("the upstream has transfers", () => this.upstream.value<number>(transfers));
    await this.until(
      "the source streams again",
      async () => ((await this.destination.value<number>(transfers)) ?? 0) > now && this.areStreaming(BANK_TABLES),
    );
  }

  /** The present worker's process id. It is proved to be a process of ours, since it is going to get a signal. */
  async workerPid(source = this.name): Promise<number> {
    return this.until("a worker runs", async () => {
      const { pid } = (await this.view(source)).worker;
      if (pid === null || pid === this.lastKilled.get(source)) return null;
      return (await descendantsOf(this.stage.product.pid)).find((process) => process.pid === pid)?.pid;
    });
  }

  async killWorker(source = this.name): Promise<void> {
    const pid = await this.workerPid(source);
    this.lastKilled.set(source, pid);
    process.kill(pid, "SIGKILL");
  }

  async close(): Promise<void> {
    this.fail(new Error("The trial is over"));
    await Promise.all([this.traffic.stop(), this.checks.stop()]);
    await Promise.all([this.upstream.pool.end(), this.destination.pool.end()]);
  }

  private async areStreaming(tables: string[]): Promise<boolean> {
    const streaming = await this.destination.value<number>(
      `SELECT count(*)::int FROM tidemark.exports
       WHERE schema_name || '.' || table_name = ANY ($1) AND state ->> 'status' = 'streaming'`,
      [tables],
    );
    return streaming === tables.length;
  }
}
