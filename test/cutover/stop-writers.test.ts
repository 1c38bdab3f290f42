import pg from "pg";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { Connection } from "../../lib/postgres/connection";
import { setReadOnly } from "../../lib/postgres/read-only";
import { listWriters } from "../../lib/upstream/cutover/writers";
import { startPostgres, type TestPostgres } from "../support/postgres";
import { until } from "../support/until";

describe.each([14, 18])("on PostgreSQL %i", (major) => {
  let server: TestPostgres;
  beforeAll(async () => {
    server = await startPostgres({ major });
  });
  afterAll(() => server.destroy());

  async function database(name: string, options?: string) {
    const url = await server.createDatabase(name);
    await server.query(name, "CREATE TABLE t (id int)");
    const primary = await Connection.open(url, { applicationName: "tidemark" });
    const application = new pg.Client({ connectionString: url, options }).on("error", () => undefined);
    onTestFinished(() => Promise.all([primary.close(), application.end()]).then(() => undefined));
    return { primary, application };
  }

  test("a session that only tries to write to a read-only database is no writer", async () => {
    const { primary, application } = await database("trying");
    await setReadOnly(primary, "on");
    await application.connect();
    // The lock that a refused write holds for a moment.
    await application.query("BEGIN; EXPLAIN DELETE FROM t");
    expect(await listWriters(primary)).toEqual([]);
    await application.query("ROLLBACK; BEGIN READ WRITE; INSERT INTO t VALUES (1)");
    expect(await listWriters(primary)).toHaveLength(1);
  });

  test("a session that is starting as the writers are stopped cannot write", async () => {
    const { primary, application } = await database("starting", "-c post_auth_delay=1");
    let hasConnected = false;
    const connecting = application.connect().then(() => (hasConnected = true));
    connecting.catch(() => undefined);
    const isStarting = () => primary.execute("SELECT FROM pg_locks WHERE classid = 'pg_database'::regclass");
    await until("the session starts", async () => hasConnected || isStarting());
    await setReadOnly(primary, "on");
    await expect(connecting.then(() => application.query("INSERT INTO t VALUES (1)"))).rejects.toThrow();
  });
});
