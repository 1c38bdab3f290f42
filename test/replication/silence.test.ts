import { afterAll, beforeAll, expect, test } from "vitest";
import { Connection } from "../../lib/postgres/connection";
import { pipeCopy } from "../../lib/postgres/copy";
import { END_OF_COPY, Proxy } from "../../soak/proxy";
import { NEON, ServiceAddress } from "../hosted/stand-ins";
import { startPostgres, type TestPostgres } from "../support/postgres";
import { until } from "../support/until";

const WORKER = { applicationName: "tidemark 00000000-0000" };
const SILENT = { problem: { code: "connection_silent" } };
/** Longer than the two looks that condemn a connection. */
const LONG = "pg_sleep(12)";

let server: TestPostgres;
const proxies: Proxy[] = [];

beforeAll(async () => {
  server = await startPostgres();
  await server.query("postgres", "CREATE TABLE public.sink (v text)");
});
afterAll(async () => {
  await Promise.all(proxies.map((proxy) => proxy.close()));
  await server.destroy();
});

async function connect(port = server.port) {
  const proxy = await Proxy.before(port);
  proxies.push(proxy);
  const url = `postgres://postgres@127.0.0.1:${proxy.port}/postgres?sslmode=disable`;
  return { proxy, open: () => Connection.open(url, WORKER) };
}

function copy(from: Connection, rows: string, to: Connection) {
  return pipeCopy(
    { connection: from, sql: `COPY (${rows}) TO STDOUT` },
    { connection: to, sql: "COPY public.sink FROM STDIN" },
  );
}

test.concurrent.for(["before", "after"] as const)(
  "silence %s a statement ends the connection, and the server's session too",
  async (when) => {
    const { proxy, open } = await connect();
    const connection = await open();
    void proxy.trap({ at: /^BEGIN$/, when });
    await expect(connection.execute("BEGIN")).rejects.toMatchObject(SILENT);
    const session = () => server.query("postgres", "SELECT FROM pg_stat_activity WHERE pid = $1", [connection.pid]);
    await until("the session ends", async () => (await session()).length === 0);
  },
);

test.concurrent("silence while a connection is being set up is noticed", async () => {
  const { proxy, open } = await connect();
  void proxy.trap({ at: /set_config/, when: "before" });
  await expect(open()).rejects.toMatchObject(SILENT);
});

test.concurrent(
  "behind a proxy that makes up process ids, work and silence are told apart",
  async ({ onTestFinished }) => {
    const neon = await ServiceAddress.before(server.port, NEON);
    onTestFinished(() => {
      neon.close();
    });
    const { proxy, open } = await connect(neon.port);
    const [busy, silent] = [await open(), await open()];
    void proxy.trap({ at: /^BEGIN$/, when: "after" });
    await Promise.all([busy.execute(`SELECT ${LONG}`), expect(silent.execute("BEGIN")).rejects.toMatchObject(SILENT)]);
    const session = () => server.query("postgres", "SELECT FROM pg_stat_activity WHERE pid = $1", [silent.pid]);
    await until("the session ends", async () => (await session()).length === 0);
  },
);

test.concurrent("silence on either side of a copy is noticed", async () => {
  const tripwires = [{ at: /TO STDOUT/, when: "after" } as const, { at: END_OF_COPY, when: "before" } as const];
  await Promise.all(
    tripwires.map(async (tripwire) => {
      const { proxy, open } = await connect();
      void proxy.trap(tripwire);
      await expect(copy(await open(), "SELECT 1", await open())).rejects.toMatchObject(SILENT);
    }),
  );
});

test.concurrent("a long statement, a copy that waits for rows and an idle connection are left alone", async () => {
  const { open } = await connect();
  const [busy, from, to, idle] = await Promise.all([open(), open(), open(), open()]);
  expect(await Promise.all([busy.execute(`SELECT ${LONG}`), copy(from, `SELECT ${LONG}`, to)])).toEqual([1, 1]);
  expect(await idle.execute("SELECT")).toBe(1);
});
