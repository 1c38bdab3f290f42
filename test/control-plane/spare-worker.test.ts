import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { freePort } from "../../lib/cluster/free-port";
import { LEASE_SECONDS } from "../../lib/domain/source/lease";
import { createSource } from "../../lib/operations/sources/create-source";
import { deleteSource } from "../../lib/operations/sources/delete-source";
import { getSource } from "../../lib/operations/sources/get-source";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { updateSource } from "../../lib/operations/sources/update-source";
import { migrateStore } from "../../lib/store/migrate";
import { openStore, type Store } from "../../lib/store/store";
import { CLI, startCommand, type Command } from "../support/command";
import { startEngine } from "../support/engine";
import { startPostgres, type TestPostgres } from "../support/postgres";
import { descendantsOf } from "../support/processes";
import { until } from "../support/until";
import { createPair, MIGRATIONS, newSecretKey } from "./control-fixtures";

const RUNS = "This worker runs the source";
const WAITS = "waits as a spare";

let server: TestPostgres;

beforeAll(async () => {
  server = await startPostgres();
});

afterAll(() => server.destroy());

async function newSource(store: Store) {
  const pair = await createPair(server, "CREATE TABLE notes (id int PRIMARY KEY)");
  await createSource(store, pair.definition);
  let rows = 0;
  return {
    ...pair,
    view: () => getSource(store, pair.name),
    epoch: async () => (await server.query(pair.destination, "SELECT epoch FROM tidemark.sources"))[0].epoch,
    async expectReplication() {
      await server.query(pair.upstream, "INSERT INTO notes VALUES ($1)", [++rows]);
      await until("a row arrives", async () => (await server.query(pair.destination, "TABLE notes")).length === rows);
    },
    isRunBy: ({ pid }: { pid: number }) =>
      until(`worker ${pid} reports`, async () => {
        const { status, worker } = await getSource(store, pair.name);
        return status === "running" && worker.status === "ready" && worker.pid === pid;
      }),
  };
}

// Both halves mostly wait, so they run side by side.
describe.concurrent("workers", () => {
  describe("under another process manager", { concurrent: false }, () => {
    const secretKey = newSecretKey();
    const started: Command[] = [];
    let storeServer: TestPostgres;
    let store: Store;
    let source: Awaited<ReturnType<typeof newSource>>;
    let holder: Command;
    let spare: Command;

    function startWorker(args: string[] = [], env: Record<string, string | undefined> = {}) {
      const url = storeServer.url().replace("@", ":hush-hush@");
      const all = [CLI, "worker", "--source", source.name, "--store-url", url, ...args];
      started.push(startCommand(process.execPath, all, { TIDEMARK_SECRET_KEY: secretKey, ...env }));
      return started.at(-1)!;
    }

    beforeAll(async () => {
      storeServer = await startPostgres();
      store = openStore({ url: storeServer.url(), secretKey });
      await migrateStore(store, MIGRATIONS);
      source = await newSource(store);
      holder = startWorker();
      await source.isRunBy(holder);
      spare = startWorker();
      await spare.says(WAITS);
    });

    afterAll(async () => {
      await Promise.all(started.map((worker) => worker.stop("SIGKILL")));
      await store.close();
      await storeServer.destroy();
    });

    test("show no password in the process list", async () => {
      const commands = (await descendantsOf(process.pid)).filter(({ pid }) => pid === holder.pid);
      expect(commands).toMatchObject([{ command: `tidemark worker ${source.name}` }]);
    });

    test("go on while the store is down, and the spare takes nothing when it returns", async () => {
      await source.expectReplication();
      await storeServer.stop();
      const stoppedAtMs = performance.now();
      const before = await source.epoch();
      const cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = $1";
      await server.query("postgres", cut, [source.name]);
      await source.expectReplication();
      expect(await source.epoch()).not.toBe(before);

      await until("the lease has run out", () => performance.now() - stoppedAtMs > LEASE_SECONDS * 1000);
      // The spare is the first to reach the store.
      holder.signal("SIGSTOP");
      await storeServer.start();
      await spare.says(WAITS, 2);
      holder.signal("SIGCONT");
      await until(
        "the holder reports",
        async () => Date.now() - +new Date((await source.view()).worker.reported_at!) < 2000,
      );
      expect(spare.log()).not.toContain(RUNS);
    });

    test("the spare replaces a frozen worker, which takes nothing back even with the store down", async () => {
      holder.signal("SIGSTOP");
      await source.isRunBy(spare);
      [holder, spare] = [spare, holder];
      await source.expectReplication();
      const epoch = await source.epoch();

      await storeServer.stop();
      spare.signal("SIGCONT");
      await spare.says("This worker has stopped running the source");
      await source.expectReplication();
      await storeServer.start();
      await spare.says(WAITS);
      await source.isRunBy(holder);
      expect(await source.epoch()).toBe(epoch);
    });

    test("the spare replaces a worker that was killed", async () => {
      await holder.stop("SIGKILL");
      await source.isRunBy(spare);
      await source.expectReplication();
      expect((await source.view()).worker.restarts).toBe(2);
    });

    test("one that is stopped hands over, which is no crash", async () => {
      holder = startWorker();
      await holder.says(WAITS);
      expect(await spare.stop()).toBe(0);
      await source.isRunBy(holder);
      expect((await source.view()).worker.restarts).toBe(2);
    });

    test.for<[string, string[], Record<string, string | undefined>, string]>([
      ["an unknown source", ["--source", "nothing"], {}, 'no source named "nothing"'],
      ["another key", [], { TIDEMARK_SECRET_KEY: newSecretKey() }, "encrypted with another secret key"],
      ["no key", ["--data-dir", import.meta.dirname], { TIDEMARK_SECRET_KEY: undefined }, "needs the web server's"],
    ])("refuse %s", async ([, args, env, message]) => {
      const worker = startWorker(args, env);
      expect(await worker.exited).toBe(1);
      expect(worker.log()).toContain(message);
    });

    test("follow pause, resume, a change of address and deletion", async () => {
      expect(await pauseSource(store, source.name)).toMatchObject({ status: "paused", worker: { status: "stopped" } });
      const sessions = "SELECT FROM pg_stat_activity WHERE usename = $1";
      await until("it lets go", async () => (await server.query("postgres", sessions, [source.name])).length === 0);
      await resumeSource(store, source.name);
      await source.isRunBy(holder);

      const epoch = await source.epoch();
      await updateSource(store, source.name, { upstream_url: source.definition.upstream_url.replace("@", ":new@") });
      await until("it attaches anew", async () => (await source.epoch()) !== epoch);
      await source.expectReplication();

      const port = await freePort();
      spare = startWorker(["--probe-port", String(port)]);
      await spare.says(WAITS);
      expect((await fetch(`http://127.0.0.1:${port}/ready`)).status).toBe(200);
      expect(await deleteSource(store, source.name)).toMatchObject({ left: [] });
      expect([await holder.exited, await spare.exited]).toEqual([0, 0]);
    });
  });

  test("the supervisor gives a source to its idle worker, and kills one that is frozen", async ({ onTestFinished }) => {
    const engine = await startEngine();
    onTestFinished(() => engine.stop());
    const idle = await until("a worker is idle", async () =>
      (await descendantsOf(process.pid)).find(({ command }) => command === "tidemark idle"),
    );
    const source = await newSource(engine.store);
    await source.isRunBy(idle);

    process.kill(idle.pid, "SIGSTOP");
    await until("it is killed", () => engine.log().includes("gave no sign of life"));
    await source.expectReplication();
    expect((await source.view()).worker.restarts).toBe(1);
  });
});
