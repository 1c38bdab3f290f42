import pg from "pg";
import { afterAll, afterEach, beforeAll, expect } from "vitest";
import type { DefinitionInput } from "../../lib/domain/source/definition";
import type { ExportView, JobView, SourceView } from "../../lib/domain/views/view";
import { getJob } from "../../lib/operations/jobs/get-job";
import { refreshTables } from "../../lib/operations/jobs/refresh-tables";
import { listEvents } from "../../lib/operations/monitoring/list-events";
import { createSource } from "../../lib/operations/sources/create-source";
import { deleteSource } from "../../lib/operations/sources/delete-source";
import { getSource } from "../../lib/operations/sources/get-source";
import { waitForSource } from "../../lib/operations/sources/wait-for-source";
import { supports } from "../../lib/postgres/features";
import { tableDifferences } from "./compare";
import { startEngine, type Engine } from "./engine";
import { startPostgres, type PostgresOptions, type TestPostgres } from "./postgres";
import { until } from "./until";

/** Owns the databases on both sides. It has REPLICATION and is no superuser. */
export const OWNER = "app";

/** One database on one server. */
export class Side {
  private readonly sessions: pg.Client[] = [];

  constructor(
    readonly server: TestPostgres,
    readonly database: string,
  ) {}

  get url(): string {
    return this.server.url(this.database, OWNER);
  }

  /** Runs a psql script as the owner. Where no extension is trusted, the superuser creates those. */
  run(script: string): Promise<string> {
    const asSuperuser = supports(this.server.major, "trustedExtensions")
      ? "$&"
      : `\n\\connect - postgres\n$&\n\\connect - ${OWNER}\n`;
    return this.server.psql(this.database, script.replace(/CREATE EXTENSION [^;]*;/g, asSuperuser), OWNER);
  }

  /** Runs as the superuser. */
  query<Row = any>(sql: string, values?: unknown[]): Promise<Row[]> {
    return this.server.query<Row>(this.database, sql, values);
  }

  async value(sql: string): Promise<any> {
    return Object.values((await this.query(sql))[0] ?? {})[0];
  }

  /** A session that stays open, with whatever `sql` holds, until it or the test ends. */
  async session(sql?: string): Promise<pg.Client> {
    const client = new pg.Client({ connectionString: this.url, application_name: "test session" });
    client.on("error", () => undefined);
    await client.connect();
    this.sessions.push(client);
    if (sql) await client.query(sql);
    return client;
  }

  async endSessions(): Promise<void> {
    for (const client of this.sessions.splice(0)) await client.end();
  }
}

/** A source with its two databases. */
export class Pair {
  isCreated = false;

  constructor(
    private readonly engine: Engine,
    readonly name: string,
    readonly up: Side,
    readonly down: Side,
  ) {}

  get store() {
    return this.engine.store;
  }

  async create(definition: Partial<DefinitionInput> = {}): Promise<this> {
    await createSource(this.store, {
      name: this.name,
      upstream_url: this.up.url,
      destination_url: this.down.url,
      ...definition,
    });
    this.isCreated = true;
    return this;
  }

  view(): Promise<SourceView> {
    return getSource(this.store, this.name);
  }

  async table(name: string): Promise<ExportView> {
    const found = (await this.view()).exports.find(({ table }) => table === `public.${name}` || table === name);
    if (!found) throw new Error(`${name} is no export`);
    return found;
  }

  /** Waits until an export's view matches, and gives it. */
  tableBecomes(name: string, expected: object, seconds = 60): Promise<ExportView> {
    const check = async () => {
      const table = await this.table(name);
      expect(table, JSON.stringify(table)).toMatchObject(expected);
      return table;
    };
    return until(`${name} becomes ${JSON.stringify(expected)}`, check, seconds);
  }

  becomes(expected: object, seconds = 60): Promise<SourceView> {
    const check = async () => {
      const view = await this.view();
      expect(view, JSON.stringify({ status: view.status, error: view.error })).toMatchObject(expected);
      return view;
    };
    return until(`the source becomes ${JSON.stringify(expected)}`, check, seconds);
  }

  async wait(tables?: string[], seconds = 60): Promise<void> {
    try {
      await waitForSource(this.store, this.name, { timeout_seconds: seconds, tables });
    } catch (error) {
      const { exports, warnings } = await this.view();
      const behind = exports.filter(({ status }) => status !== "streaming").slice(0, 5);
      throw new Error(
        `${String(error)}\n${JSON.stringify({ warnings, behind }, null, 1)}\n${this.engine.log().slice(-2000)}`,
        { cause: error },
      );
    }
  }

  /** Waits until it has caught up, and finds the tables equal and no alarm raised. */
  async expectEqual(only?: string[]): Promise<void> {
    await this.wait(only);
    const urls = [this.up, this.down].map(({ server, database }) => server.url(database));
    expect(await tableDifferences(urls[0]!, urls[1]!, only)).toEqual([]);
    expect((await this.view()).offset_regressions).toBe(0);
  }

  async eventCodes(): Promise<string[]> {
    return (await listEvents(this.store, this.name, { limit: 200 })).events.map(({ code }) => code);
  }

  jobEnd(id: string): Promise<JobView> {
    return until("the job ends", async () => {
      const job = await getJob(this.store, id);
      return job.status !== "running" && job;
    });
  }

  async refresh(tables: string[], preview = false): Promise<JobView> {
    return this.jobEnd((await refreshTables(this.store, this.name, { tables, preview })).id);
  }

  /** Kills the worker with SIGKILL, once it has one that has reported. Gives its process id. */
  async killWorker(notPid?: number): Promise<number> {
    return until("a worker to kill", async () => {
      const { pid, status } = (await this.view()).worker;
      if (pid === null || pid === notPid || (status !== "ready" && status !== "starting")) return false;
      process.kill(pid, "SIGKILL");
      return pid;
    });
  }
}

export interface Rig {
  engine: Engine;
  upstream: TestPostgres;
  destination: TestPostgres;
  /** Makes two new databases, and runs `script` in the upstream's. The source is deleted after the test. */
  pair(
    script?: string,
    options?: { database?: string; upstream?: TestPostgres; destination?: TestPostgres },
  ): Promise<Pair>;
}

export async function startOwnedPostgres(options?: PostgresOptions): Promise<TestPostgres> {
  // Autovacuum would visit the databases of all earlier tests, each minute.
  const server = await startPostgres({ ...options, settings: { autovacuum: "off", ...options?.settings } });
  await server.query("postgres", `CREATE ROLE ${OWNER} LOGIN REPLICATION`);
  return server;
}

function withChosenMajor(options: PostgresOptions | undefined, major: string | undefined): PostgresOptions {
  return { ...options, ...(major && { major: Number(major) }) };
}

/** Gives the enclosing suite an engine and two servers. */
export function useRig(servers: { upstream?: PostgresOptions; destination?: PostgresOptions } = {}): Rig {
  const pairs: Pair[] = [];
  let count = 0;
  const rig = {
    async pair(script, options = {}) {
      const name = `source_${++count}`;
      const { upstream = rig.upstream, destination = rig.destination } = options;
      await upstream.createDatabase(name, `OWNER ${OWNER} ${options.database ?? ""}`);
      await destination.createDatabase(`${name}_copy`, `OWNER ${OWNER}`);
      const pair = new Pair(rig.engine, name, new Side(upstream, name), new Side(destination, `${name}_copy`));
      pairs.push(pair);
      if (script) await pair.up.run(script);
      return pair;
    },
  } as Rig;

  beforeAll(async () => {
    [rig.engine, rig.upstream, rig.destination] = await Promise.all([
      startEngine(),
      startOwnedPostgres(withChosenMajor(servers.upstream, process.env.TIDEMARK_TEST_UPSTREAM)),
      startOwnedPostgres(withChosenMajor(servers.destination, process.env.TIDEMARK_TEST_DESTINATION)),
    ]);
  });
  afterEach(async () => {
    for (const pair of pairs.splice(0)) {
      await Promise.all([pair.up.endSessions(), pair.down.endSessions()]);
      if (pair.isCreated) await deleteSource(pair.store, pair.name, { force: true });
    }
  });
  afterAll(async () => {
    await rig.engine.stop();
    await Promise.all([rig.upstream.destroy(), rig.destination.destroy()]);
  });
  return rig;
}
