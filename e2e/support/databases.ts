import pg from "pg";
import { tableDifferences } from "../../test/support/compare";
import { initializePgbench, startTraffic, type Traffic } from "../../test/support/pgbench";
import type { TestPostgres } from "../../test/support/postgres";
import type { Product } from "../../test/support/product";

/** Owns both databases. It has REPLICATION upstream, and is a superuser nowhere. */
export const OWNER = "shopkeeper";

/** One test's upstream and destination databases, which share their name with the test's source. */
export class Databases {
  readonly upstreamUrl: string;
  readonly destinationUrl: string;
  readonly sourcePath: string;
  private traffic?: Traffic;
  private readonly sessions: pg.Client[] = [];

  constructor(
    readonly name: string,
    private readonly upstreamServer: TestPostgres,
    private readonly destinationServer: TestPostgres,
    private readonly product: Product,
  ) {
    this.upstreamUrl = upstreamServer.url(name, OWNER);
    this.destinationUrl = destinationServer.url(name, OWNER);
    this.sourcePath = `/sources/${name}`;
  }

  async create() {
    await this.upstreamServer.createDatabase(this.name, `OWNER ${OWNER}`);
    await this.destinationServer.createDatabase(this.name, `OWNER ${OWNER}`);
  }

  async upstream(script: string) {
    return (await this.upstreamServer.psql(this.name, script, OWNER)).trim();
  }

  async destination(script: string) {
    return (await this.destinationServer.psql(this.name, script, OWNER)).trim();
  }

  /** Runs `sql` in a destination transaction that stays open, with its locks, until the result is called. */
  async holdInDestination(sql: string) {
    const session = new pg.Client(this.destinationUrl);
    this.sessions.push(session);
    await session.connect();
    await session.query(`BEGIN; ${sql}`);
    return () => session.query("ROLLBACK");
  }

  async startPgbench(initializeArgs: string[] = []) {
    await initializePgbench(this.upstreamServer, this.name, { user: OWNER, args: initializeArgs });
    this.traffic = startTraffic(this.upstreamServer, this.name, { user: OWNER, rate: 50 });
  }

  async stopTraffic() {
    await this.traffic?.stop();
    this.traffic = undefined;
  }

  /** Through the API, for a test that is not about the form. Resolves once every table streams. */
  async createSource(definition: object = {}) {
    const urls = { upstream_url: this.upstreamUrl, destination_url: this.destinationUrl };
    await this.product.api("POST", "/sources", { name: this.name, ...urls, ...definition });
    await this.caughtUp();
  }

  async caughtUp() {
    await this.product.api("POST", `${this.sourcePath}/wait`, { timeout_seconds: 90 });
  }

  async differencesOnceCaughtUp(tables?: string[]) {
    await this.stopTraffic();
    await this.caughtUp();
    return tableDifferences(this.upstreamUrl, this.destinationUrl, tables);
  }

  async cleanUp() {
    await Promise.all(this.sessions.map((session) => session.end()));
    await this.stopTraffic();
    for (const { name } of await this.product.api("GET", "/sources")) {
      await this.product.api("DELETE", `/sources/${name}?force=true`);
    }
    for (const { id } of (await this.product.api("GET", "/leftovers")).leftovers)
      await this.product.call("DELETE", `/api/v1/leftovers/${id}`);
  }
}
