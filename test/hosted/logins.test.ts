/** Through the built command, since the folder and the authorities must reach the web server, the worker and pg_dump. */
import { mkdir, rm, writeFile } from "node:fs/promises";
import path from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { makeScratchDirectory, removeDirectory } from "../../lib/cluster/scratch-directory";
import { makeCertificate } from "../support/certificate";
import { ClientCommand } from "../support/client-command";
import type { TestPostgres } from "../support/postgres";
import { startProduct, type Product } from "../support/product";
import { OWNER, startOwnedPostgres } from "../support/rig";
import { until } from "../support/until";
import { WebhookListener } from "../support/webhook-listener";

const [FIRST, SECOND, OUTSIDE] = ["first-t0ken", "second t0ken&=", "outside-t0ken"];

let server: TestPostgres;
let product: Product;
let cli: ClientCommand;
let scratch: string;

const tokenFile = () => path.join(scratch, "passwords", "token");
const urlOf = (database: string, file = "token") =>
  `postgres://${OWNER}@localhost:${server.port}/${database}?sslmode=verify-full&password_file=${file}`;

/** More iterations than the driver takes by itself. */
const setPassword = (password: string) =>
  server.query("postgres", `SET scram_iterations = 100001; ALTER ROLE ${OWNER} PASSWORD '${password}'`);
const cutConnections = () =>
  server.query("postgres", "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = $1", [OWNER]);

beforeAll(async () => {
  scratch = await makeScratchDirectory("tidemark-logins-");
  server = await startOwnedPostgres();
  await setPassword(FIRST);
  for (const database of ["shop", "copy"]) await server.createDatabase(database, `OWNER ${OWNER}`);
  await server.psql("shop", "CREATE TABLE notes (id int PRIMARY KEY); INSERT INTO notes VALUES (1)", OWNER);
  await makeCertificate(server, "server", "localhost");
  const access = "host all postgres 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 scram-sha-256";
  await writeFile(path.join(server.directory, "pg_hba.conf"), access);
  await server.configure({ ...server.settings, ssl: "on" });
  await server.restart();

  await mkdir(path.dirname(tokenFile()));
  await writeFile(tokenFile(), `${FIRST}\n`);
  await writeFile(path.join(scratch, "outside"), OUTSIDE);
  product = await startProduct({
    args: ["--password-dir", path.dirname(tokenFile())],
    env: { NODE_EXTRA_CA_CERTS: path.join(server.directory, "server.crt") },
  });
  cli = await ClientCommand.install(scratch, { TIDEMARK_URL: product.url, TIDEMARK_TOKEN: product.token });
});
afterAll(async () => {
  await product.destroy();
  await Promise.all([server.destroy(), removeDirectory(scratch)]);
});

test("a source outlasts the rotation of its password file, and is cut over under an extra authority", async () => {
  const answers: string[] = [];
  const stallsFor = (code: string) =>
    until(`the source stalls for ${code}`, async () => {
      const view = await product.api("GET", "/sources/shop");
      answers.push(JSON.stringify(view));
      return view.status === "stalled" && view.error.code === code;
    });
  const refused = await product.call("POST", "/api/v1/connections/inspect", { url: urlOf("shop", "../outside") });
  expect(JSON.parse(refused.text).error).toMatchObject({ code: "password_file" });
  await cli.json("create", "shop", "--upstream", urlOf("shop"), "--destination", urlOf("copy"), "--wait");

  await setPassword(SECOND);
  await cutConnections();
  await stallsFor("wrong_password");
  await rm(tokenFile());
  await stallsFor("password_file");
  await server.query("shop", "INSERT INTO notes VALUES (2)");
  await writeFile(tokenFile(), SECOND);
  await until("the row arrives", async () => (await server.query("copy", "TABLE notes")).length === 2);
  await cli.json("wait", "shop");

  expect((await cli.json("cutover", "shop", "--stop-writers", "--yes")).result.safe_to_switch).toBe(true);
  const events = JSON.stringify(await product.api("GET", "/sources/shop/events"));
  expect([refused.text, ...answers, events, product.log()].join()).not.toContain("t0ken");
});

test("a folder that holds the data directory is refused at the start", async () => {
  const start = startProduct({ dataDir: path.join(scratch, "data"), args: ["--password-dir", scratch] });
  await expect(start).rejects.toThrow("holds the data directory");
});

test("the command line makes, tests, lists and deletes a webhook, and shows no secret", async ({ onTestFinished }) => {
  const listener = await WebhookListener.start();
  onTestFinished(() => {
    listener.stop();
  });
  const KEY = "k".repeat(32);
  const create = [
    "webhook",
    "create",
    "on-call",
    "--format",
    "pagerduty",
    "--to",
    `http://${listener.host}/v2/enqueue`,
  ];
  expect(await cli.run(create)).toMatchObject({ stderr: expect.stringContaining("routing_key") });
  const ends = [
    await cli.run([...create, "--routing-key", "env:KEY"], { env: { KEY } }),
    await cli.run(["webhook", "test", "on-call"]),
    await cli.run(["webhook", "list"]),
    await cli.run(["webhook", "delete", "on-call"]),
  ];
  expect(ends.map(({ code }) => code)).toEqual([0, 0, 0, 0]);
  expect(ends[2]!.stdout).toMatch(/on-call +pagerduty .* delivered/);
  expect(listener.delivered).toMatchObject([{ routing_key: KEY }, { routing_key: KEY }]);
  expect(JSON.stringify(ends) + product.log()).not.toContain(KEY);
});
