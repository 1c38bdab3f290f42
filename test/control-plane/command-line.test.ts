/** The client verbs and the API's description, against one product. Each suite builds on the source of the first. */
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import path from "node:path";
import pg from "pg";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import * as z from "zod";
import { freePort } from "../../lib/cluster/free-port";
import { makeScratchDirectory, removeDirectory } from "../../lib/cluster/scratch-directory";
import { API_PREFIX, listRoutes } from "../../lib/operations/openapi/routes";
import { ensureProgram } from "../../scripts/debian.mjs";
import { ClientCommand, type Running } from "../support/client-command";
import { CONSOLE_PASSWORD, TestPgBouncer } from "../support/pgbouncer";
import { startPostgres, type TestPostgres } from "../support/postgres";
import { startProduct, type Product } from "../support/product";
import { until } from "../support/until";

const PASSWORD = "hunter2secret";
const SPACED = '"Sales"."Order Lines"';
const SHELLY = 'public."x $(touch ran) `touch ran` it\'s! a:b"';
const ESCAPING = 'public."esc\x1b]0;title\x07\x9b"';

let server: TestPostgres;
let product: Product;
let cli: ClientCommand;

const urlOf = (database: string, password = PASSWORD) => server.url(database).replace("@", `:${password}@`);
const tablesOf = async (name: string) =>
  (await product.api("GET", `/sources/${name}`)).exports.map(({ table }: any) => table);
const sourceNames = async () => (await product.api("GET", "/sources")).map(({ name }: any) => name);

async function onTerminal(commandLine: string): Promise<Running> {
  const running = await cli.onTerminal(commandLine);
  onTestFinished(() => {
    running.kill();
  });
  return running;
}

beforeAll(async () => {
  [server, product] = await Promise.all([startPostgres(), startProduct()]);
  for (const database of ["shop", "copy", "other_copy"]) await server.createDatabase(database);
  const tables = ["orders", "offers", "later", SPACED, SHELLY, ESCAPING];
  await server.query(
    "shop",
    `CREATE SCHEMA "Sales";` +
      tables
        .map((table) => `CREATE TABLE ${table} (id serial PRIMARY KEY); INSERT INTO ${table} VALUES (1), (2);`)
        .join(""),
  );
  cli = await ClientCommand.install(await makeScratchDirectory("tidemark-client-"), {
    TIDEMARK_URL: product.url,
    TIDEMARK_TOKEN: product.token,
    SHOP_URL: urlOf("shop"),
    COPY_URL: urlOf("copy"),
  });
});

afterAll(async () => {
  await product.destroy();
  await Promise.all([server.destroy(), removeDirectory(cli.directory)]);
});

describe("the verbs", () => {
  it("creates a source, with no password in the process list", async () => {
    const args = ["create", "shop", "--upstream", urlOf("shop"), "--destination", "-", "--wait", "--json"];
    const creating = cli.start("tidemark", [...args, "--tables", "orders", "offers", SPACED, SHELLY]);
    await until("the arguments are hidden", () =>
      /^tidemark create\0*$/.test(readFileSync(`/proc/${creating.pid}/cmdline`, "utf8")),
    );
    creating.type(`${urlOf("copy")}\r\n`);
    const { code, stdout } = await creating.ended;
    expect([code, JSON.parse(stdout).snapshot_committed]).toEqual([0, true]);
    expect(await server.query("copy", `SELECT id FROM ${SPACED} ORDER BY 1`)).toEqual([{ id: 1 }, { id: 2 }]);
  });

  it("hides a connection string that is typed", async () => {
    const checking = await onTerminal("tidemark create second --upstream - --destination env:COPY_URL --dry-run");
    await checking.shows("connection string: ");
    checking.type(`${urlOf("shop")}\r`);
    expect((await checking.ended).code).toBe(7);
    expect(checking.output()).toContain("(table_owned)");
    expect(checking.output()).not.toContain(PASSWORD);
  });

  it("adds a table, and lets no control character of its name through", async () => {
    expect((await cli.run(["add", "shop", ESCAPING, "--wait"])).code).toBe(0);
    const runs = [
      ["status", "shop"],
      ["status", "shop", "--json"],
      ["events", "shop"],
      ["export"],
      ["add", "shop", ESCAPING],
    ];
    for (const { stdout, stderr } of await Promise.all(runs.map((args) => cli.run(args)))) {
      expect(stdout + stderr).toContain("esc\\u001b]0;title\\u0007\\u009b");
      expect(stdout + stderr).not.toMatch(/[^\P{Cc}\n]/u);
    }
  });

  it("tells each kind of failure by its exit code", async () => {
    const reader = (await cli.run(["token", "create", "reader"])).stdout;
    const cases: [number, string[], Record<string, string>?][] = [
      [0, ["status", "--check"], { TIDEMARK_TOKEN: reader, TIDEMARK_URL: `127.0.0.1:${product.port}/api/v1/` }],
      [1, ["refresh", "shop", "missing"]],
      [2, ["create", "x", `--upstrem=${urlOf("shop")}`]],
      [2, ["delete", "shop"]],
      [2, ["pause", ""]],
      [2, ["status", "--watch"]],
      [3, ["list", "--url", `http://127.0.0.1:${await freePort()}`]],
      [4, ["list"], { TIDEMARK_TOKEN: "" }],
      [4, ["pause", "shop"], { TIDEMARK_TOKEN: reader }],
      [5, ["status", "missing", "--json"]],
    ];
    const ended = await Promise.all(cases.map(([, args, env]) => cli.run(args, { env })));
    expect(ended.map(({ code }) => code)).toEqual(cases.map(([code]) => code));
    expect(JSON.parse(ended.at(-1)!.stdout).error.code).toBe("unknown_source");
    expect(JSON.stringify(ended)).not.toContain(PASSWORD);
    expect(await cli.json("token", "revoke", "reader")).toEqual({ revoked: "reader" });
  });

  it("finds damage with verify, and repairs it with refresh", async () => {
    await server.query("copy", "DELETE FROM orders WHERE id = 2");
    const verified = await cli.run(["verify", "shop", "orders"]);
    expect(verified.code).toBe(7);
    expect(verified.stdout).toContain('public.orders: missing {"id":"2"}');
    expect((await cli.json("refresh", "shop", "orders", "--wait")).result).toMatchObject({ inserted: 1 });
    expect(await server.query("copy", "SELECT FROM orders")).toHaveLength(2);
  });

  it("times out on a locked table, and shows it live on a terminal until it has caught up", async () => {
    const locker = new pg.Client(server.url("copy"));
    await locker.connect();
    onTestFinished(() => locker.end());
    await locker.query("BEGIN; LOCK orders");
    await server.query("shop", "INSERT INTO orders VALUES (3)");
    const waiting = await onTerminal("tidemark wait shop");
    expect((await cli.run(["wait", "shop", "--timeout", "0.2"])).code).toBe(6);
    await waiting.shows("public.orders");
    await locker.query("COMMIT");
    expect((await waiting.ended).code).toBe(0);
    // The frame was erased, and the cursor is back.
    expect(waiting.output().split("\x1b[2K").at(-1)).toMatch(/\[\?25h.*Caught up to/s);
  });

  it("pauses, which status --watch shows as it happens, until Ctrl-C gives the cursor back", async () => {
    const watching = await onTerminal("tidemark status shop --watch");
    await watching.shows("running");
    expect((await cli.json("pause", "shop")).status).toBe("paused");
    await watching.shows("paused");
    watching.type("\x03");
    expect((await watching.ended).code).toBe(130);
    expect(watching.output().split("paused").at(-1)).toContain("\x1b[?25h");
  });

  it("starts, lists and cancels a job that has to wait for the source to resume", async () => {
    const { id } = await cli.json("refresh", "shop", "offers");
    const [check, waited, jobs] = await Promise.all([
      cli.run(["status", "shop", "--check"]),
      cli.run(["job", id, "--timeout", "0.1"]),
      cli.json("jobs", "shop"),
    ]);
    expect([check.code, waited.code, jobs[0].id]).toEqual([7, 6, id]);
    await cli.json("cancel", id);
    expect(await cli.run(["job", id])).toMatchObject({ code: 1, stderr: expect.stringContaining("cancelled") });
    await cli.json("update", "shop", "--schema-changes", "hold");
    expect((await cli.json("resume", "shop")).definition.schema_changes).toBe("hold");
  });

  it("shows a held change of schema, and approves it", async () => {
    await product.api("POST", "/sources/shop/wait", { timeout_seconds: 60 });
    await server.query("shop", "ALTER TABLE offers ADD price int; UPDATE offers SET price = 5");
    await until(
      "the change is held",
      async () => (await product.api("GET", "/sources/shop/schema-changes")).schema_changes.length,
    );
    await expectDescribed("GET", "/sources/{name}/schema-changes");
    expect(await cli.run(["approve", "shop", "--yes"])).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/ADD COLUMN "?price/),
    });
    await cli.json("wait", "shop");
    expect(await server.query("copy", "SELECT DISTINCT price FROM offers")).toEqual([{ price: 5 }]);
  });
});

describe.each([
  ["bash", "bash --norc -i"],
  ["zsh", "zsh -f -i"],
])("completion in %s", (shell, commandLine) => {
  it("completes verbs, flags, sources and tables, and keeps odd names as text", async () => {
    await ensureProgram(shell, shell);
    await writeFile(path.join(cli.directory, "plan.yaml"), "");
    const cases: [typed: string, words: string[]][] = [
      ["refr\ts\t", ["refresh", "shop"]],
      ["refresh shop public.or\t--wai\t", ["refresh", "shop", "public.orders", "--wait"]],
      ["refresh shop orders o\t", ["refresh", "shop", "orders", "offers"]],
      [`verify --url=${product.url} shop orders "Sal\t`, ["verify", `--url=${product.url}`, "shop", "orders", SPACED]],
      [`remove shop '"Sales"."Order L\t`, ["remove", "shop", SPACED]],
      ['wait shop public.\\"x\t', ["wait", "shop", SHELLY]],
      [`wait shop 'public."x\t`, ["wait", "shop", SHELLY]],
      ['wait shop "public.\\"x\t', ["wait", "shop", SHELLY]],
      ['wait shop public.\\"e\t', ["wait", "shop", 'public."e']],
      ["add shop \t--existing-rows=m\t", ["add", "shop", "public.later", "--existing-rows=merge"]],
      ["rule shop lat\t--column i\t", ["rule", "shop", "later", "--column", "id=copy"]],
      ["apply pl\t", ["apply", "plan.yaml"]],
    ];
    const terminal = await onTerminal(commandLine);
    const record = `record() { printf '%s\\n' "\${@:2}" > words; echo "recorded $((++count))."; }`;
    terminal.type(`set -o emacs; PS1='ready''> '; ${record}; source <(tidemark completion ${shell})\r`);
    for (const [at, [typed, words]] of cases.entries()) {
      await until("the shell is ready", () => terminal.output().split(`recorded ${at}.`).at(-1)!.includes("ready> "));
      // Ctrl-A goes to the start of the line, so that the shell hands the completed words to `record`.
      terminal.type(`tidemark ${typed}\x01record \r`);
      await terminal.shows(`recorded ${at + 1}.`);
      expect(readFileSync(path.join(cli.directory, "words"), "utf8").trimEnd().split("\n"), typed).toEqual(words);
    }
    expect(existsSync(path.join(cli.directory, "ran"))).toBe(false);
  });
});

describe("apply and export", () => {
  const other = (fields = "tables: [Orders, later]") => `sources:
  - name: other
    upstream_url: \${SHOP_URL}
    destination_url: ${urlOf("other_copy", "${PGPASSWORD}")}
    ${fields}
`;
  const apply = async (file: string, flags: string[] = [], env = {}) => {
    const { code, stdout } = await cli.run(["apply", "-", "--json", ...flags], {
      input: file,
      env: { PGPASSWORD: "p@ss/%41", ...env },
    });
    return { code, ...JSON.parse(stdout) };
  };
  const stepOf = async (...args: Parameters<typeof apply>) => (await apply(...args)).sources[0];

  it("changes nothing in a dry run, or if any source of the file is refused", async () => {
    expect(await apply(other(), ["--check", "--prune"])).toMatchObject({
      code: 7,
      sources: [{ action: "create" }, { name: "shop", action: "delete" }],
    });
    const refused = await apply(
      `${other()}  - {name: shop, upstream_url: "\${SHOP_URL}", destination_url: "\${COPY_URL}", tables: [missing]}\n`,
    );
    expect(refused).toMatchObject({
      code: 1,
      error: { code: "unknown_table", message: expect.stringContaining("line 6, source shop") },
    });
    expect(await apply(other(), ["--prune"])).toMatchObject({ code: 2, error: { hint: "Add --yes to agree." } });
    expect(await apply("#".repeat(9 * 2 ** 20))).toMatchObject({
      code: 2,
      error: { message: expect.stringContaining("8 MiB") },
    });
    expect(await sourceNames()).toEqual(["shop"]);
  });

  it("creates a source, leaves the others, and has nothing to do the second time", async () => {
    expect(await apply(other())).toMatchObject({ changed: true, sources: [{ action: "create" }, { action: "leave" }] });
    expect(await apply(other("tables: [public.later, orders]"))).toMatchObject({ code: 0, changed: false });
    expect(await sourceNames()).toEqual(["other", "shop"]);
  });

  it("sees a new password, other tables, and a setting that was taken out", async () => {
    expect((await stepOf(other(), ["--dry-run"], { PGPASSWORD: "new" })).fields).toEqual(["destination_url"]);
    expect(await stepOf(other("tables: [orders, offers]\n    copy_connections: 2"))).toMatchObject({
      tables_added: ["public.offers"],
      tables_removed: ["public.later"],
    });
    expect((await stepOf(other("tables: [orders, offers]"))).fields).toEqual(["copy_connections"]);
    expect(await tablesOf("other")).toEqual(["public.offers", "public.orders"]);
  });

  it("exports what applies with no change, also after a table was added by hand", async () => {
    const bySchema = other("tables: {schemas: [Sales]}\n    existing_rows: merge");
    await apply(bySchema);
    await product.api("POST", "/sources/other/tables/add", { tables: ["later"] });
    const { stdout: file } = await cli.run(["export"]);
    expect(file).not.toMatch(/hunter2|p%40ss/);
    expect(file).toContain("- public.later");
    const events = await product.api("GET", "/sources/other/events");
    expect(await apply(file, ["--prune"])).toMatchObject({ code: 0, changed: false });
    expect(await apply(file, [], { SHOP_UPSTREAM_URL: urlOf("shop") })).toMatchObject({ code: 0, changed: false });
    const updates = ({ events }: any) => events.filter(({ code }: any) => code === "source_updated");
    expect(updates(await product.api("GET", "/sources/other/events"))).toEqual(updates(events));

    expect((await stepOf(bySchema)).tables_removed).toEqual(["public.later"]);
    expect((await cli.run(["export", "other"])).stdout).toMatch(/schemas:\s+- Sales/);
  });

  it("deletes what the file lacks when told to", async () => {
    await apply((await cli.run(["export", "shop"])).stdout, ["--prune", "--yes"]);
    expect(await sourceNames()).toEqual(["shop"]);
  });
});

describe("a reporting copy", () => {
  const WHERE = "region <> '${NOT_SET} $1 # \"x\"' -- why\n  AND id > 0";
  const rulesOf = () => cli.json("rules", "reports");
  const run = async (...args: string[]) => {
    const { code, stdout, stderr } = await cli.run(args);
    return [code, stdout + stderr];
  };
  const says = (pattern: RegExp) => expect.stringMatching(pattern);

  beforeAll(async () => {
    for (const database of ["crm", "reports", "guide"]) await server.createDatabase(database);
    await server.query(
      "crm",
      `CREATE SCHEMA audit; CREATE TABLE audit.trail (id int PRIMARY KEY);
       CREATE TABLE customers (id text PRIMARY KEY, email text, phone text, password text, note text, score int, vip bool, born date, extra jsonb);
       CREATE TABLE orders (id int PRIMARY KEY, customer_id text, region text);
       INSERT INTO customers VALUES ('c1', 'ann@shop.test', '555', 'swordfish', 'owes us', 9, true, '1980-02-03', '{}');
       INSERT INTO orders VALUES (1, 'c1', 'eu'), (2, 'c1', 'us')`,
    );
  });

  it("previews rules, and creates a source with them", async () => {
    const args = [
      ...["create", "reports", "--upstream", urlOf("crm"), "--destination", urlOf("reports")],
      ...["--exclude", "audit.*", "--exclude", "*.tmp_*", "--destination-schema", "public=crm", "--rule"],
      `{table: customers, columns: {email: email, phone: "null", password: omit, note: {value: '\${X} #1'}, score: {value: 0}, vip: {value: false}, born: {value: 2000-01-01}, extra: {value: {a: [1, "2"]}}}}`,
      ...["--rule", JSON.stringify({ table: "orders", where: WHERE, as: "sales" })],
    ];
    const [code, preview] = await run(...args, "--preview");
    expect([code, preview]).toEqual([0, says(/c1 +\w{32}@example.invalid +NULL +\$\{X\} #1 +0 +f +2000-01-01/)]);
    expect(preview).not.toMatch(/ann@|swordfish/);
    expect(await run(...args, "--wait")).toEqual([0, says(/with 2 tables/)]);
    expect(await server.query("reports", "SELECT score, extra FROM crm.customers")).toEqual([
      { score: 0, extra: { a: [1, "2"] } },
    ]);
    expect(await run("status", "reports")).toEqual([
      0,
      says(/7 columns masked, 1 column omitted[^]*as crm.sales, filtered/),
    ]);
  });

  it("carries them through export and apply, and asks before a file takes them off", async () => {
    const before = await rulesOf();
    const { stdout: file } = await cli.run(["export", "reports"]);
    const apply = (input: string, ...flags: string[]) => cli.run(["apply", "-", ...flags], { input });
    expect(await apply(file)).toMatchObject({ code: 0, stdout: says(/reports: unchanged/) });

    const older = file.replace(/ +exclude:[^]*/, "");
    expect(await apply(older, "--check")).toMatchObject({
      code: 7,
      stdout: says(/! public.customers: column email: email → copy/),
    });
    expect(await apply(older)).toMatchObject({ code: 2, stderr: says(/weakens the rules of reports[^]*--yes/) });
    const line = file.split("\n").findIndex((text) => text.includes("table: customers")) + 1;
    expect(await apply(file.replace("phone:", "fone:"))).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(`line ${line}, source reports: public.customers has no column "fone"`),
    });
    expect(await rulesOf()).toEqual(before);
  });

  it("changes one part of a rule, also after its table and column were renamed", async () => {
    const before = await rulesOf();
    await server.query("crm", "ALTER TABLE customers RENAME email TO mail; ALTER TABLE customers RENAME TO clients");
    expect(await run("preview", "reports", "clients", "--column", "id=omit")).toEqual([7, says(/part of the key/)]);
    expect(await run("rule", "reports", "orders", "--where", "random() > 0.5", "--yes")).toEqual([
      1,
      says(/rejects the where/),
    ]);
    expect(await run("rule", "reports", "clients", "--column", "mail=copy")).toEqual([2, says(/weakens/)]);
    expect(await run("rule", "reports", "clients", "--column", "mail=omit")).toEqual([0, says(/email → omit/)]);
    before.table_rules[0].columns.email = "omit";
    expect(await rulesOf()).toEqual(before);

    expect(await run("rule", "reports", "public.orders", "--remove", "--yes")).toEqual([0, says(/every row arrives/)]);
    expect(await run("update", "reports", "--unexclude", "audit.*", "--yes")).toEqual([0, says(/no longer excluded/)]);
    expect(await rulesOf()).toEqual({ ...before, exclude: ["*.tmp_*"], table_rules: [before.table_rules[0]] });
    await cli.json("wait", "reports");
    expect(await server.query("reports", "SELECT * FROM crm.clients")).toEqual([
      expect.not.objectContaining({ mail: expect.anything() }),
    ]);
    await cli.json("delete", "reports", "--yes");
    await server.query("crm", "ALTER TABLE clients RENAME mail TO email; ALTER TABLE clients RENAME TO customers");
  });

  it("applies the examples of the page on rules", async () => {
    const guide = readFileSync(new URL("../../docs/reference/rules.md", import.meta.url), "utf8");
    const [masked, shards] = Array.from(guide.matchAll(/```yaml\n([^`]*)```/g), ([, file]) => file!);
    const [crm, reports] = [urlOf("crm"), urlOf("guide")];
    const apply = async (input: string, env: Record<string, string>, names: string[]) => {
      expect(await cli.run(["apply", "-"], { input, env })).toMatchObject({ code: 0 });
      for (const name of names) await cli.json("wait", name);
      expect((await cli.run(["apply", "-", "--check"], { input, env })).code).toBe(0);
      for (const name of names) await cli.json("delete", name, "--yes");
    };
    await apply(masked!, { SHOP_URL: crm, REPORTS_URL: reports }, ["reports"]);
    const joined = "SELECT s.id, note FROM shop.sales s JOIN shop.customers c ON c.id = customer_id";
    expect(await server.query("guide", joined)).toEqual([{ id: 1, note: "hidden" }]);

    for (const shard of ["eu", "us"]) {
      await server.createDatabase(shard);
      await server.query(
        shard,
        `CREATE TYPE state AS ENUM ('paid'); CREATE TABLE orders (id serial PRIMARY KEY, total numeric, state state);
         INSERT INTO orders VALUES (1, 5, 'paid')`,
      );
    }
    await apply(shards!, { EU_URL: urlOf("eu"), US_URL: urlOf("us"), REPORTS_URL: reports }, ["eu", "us"]);
    await server.query("guide", /```sql\n([^`]*)```/.exec(guide)![1]!);
    expect(await server.query("guide", "SELECT shard FROM orders ORDER BY 1")).toEqual([
      { shard: "eu" },
      { shard: "us" },
    ]);
  });
});

const answered = new Set<string>();
let description: any;

/** Calls a route, and holds its request and answer to the served description. The answer may have no other field. */
async function expectDescribed(method: string, route: string, body?: object, name = "shop"): Promise<any> {
  description ??= await product.api("GET", "/openapi.json");
  const operation = description.paths[route][method.toLowerCase()];
  const schemaOf = ({ content }: any) =>
    z.fromJSONSchema(
      JSON.parse(
        JSON.stringify({ ...content["application/json"].schema, $defs: description.components.schemas }).replaceAll(
          "#/components/schemas/",
          "#/$defs/",
        ),
      ),
    );
  if (body) schemaOf(operation.requestBody).parse(body);
  const { answer: ownSchema, prefix = API_PREFIX } = listRoutes().find(
    (each) => each.method === method && each.path === route,
  )!;
  const { status, text } = await product.call(method, prefix + route.replace(/\{\w+\}/, name), body);
  expect(Object.keys(operation.responses), `${method} ${route}: ${text}`).toContain(String(status));
  answered.add(`${method} ${route}`);
  if (typeof ownSchema === "string") return text;
  const answer = JSON.parse(text);
  schemaOf(operation.responses[status]).parse(answer);
  expect(ownSchema.parse(answer), `${method} ${route}`).toEqual(answer);
  return answer;
}

describe("the safer defaults", () => {
  const settingsOf = ({ definition }: any) => [
    definition.keyless_tables,
    definition.default_privileges,
    definition.wal_bytes_max,
  ];

  it("takes their flags, and names the forms of a limit", async () => {
    await server.createDatabase("safe_copy");
    await server.query("safe_copy", "CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (500)");
    const created = await cli.json(
      ...["create", "safe", "--upstream", "env:SHOP_URL", "--destination", urlOf("safe_copy")],
      ...["--tables", "orders", "offers"],
      ...["--existing-rows", "keep", "--keyless-tables", "append_only", "--default-privileges", "keep"],
      ...["--wal-bytes-max", "null", "--wait"],
    );
    expect(settingsOf(created)).toEqual(["append_only", "keep", null]);
    expect(await cli.run(["update", "safe", "--wal-bytes-max", "10GB"])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("or auto, or none"),
    });
  });

  it("sets and lifts the limits of a copy", async () => {
    const limits = ["--copy-bytes-per-second-max", "20000000", "--snapshot-seconds-max", "60"];
    expect((await cli.json("update", "safe", ...limits)).definition).toMatchObject({
      copy_bytes_per_second_max: 20_000_000,
      snapshot_seconds_max: 60,
    });
    const lifted = await cli.json("update", "safe", "--copy-bytes-per-second-max", "none");
    expect(lifted.definition).toMatchObject({ copy_bytes_per_second_max: null, snapshot_seconds_max: 60 });
    expect(await cli.run(["update", "safe", "--snapshot-seconds-max", "15min"])).toMatchObject({ code: 2 });
  });

  it("exports no limit as null, and reads a blank as the default", async () => {
    const { stdout: file } = await cli.run(["export", "safe"]);
    expect(file).toContain("wal_bytes_max: null");
    expect((await cli.run(["apply", "-", "--check"], { input: file })).code).toBe(0);
    expect((await cli.run(["apply", "-"], { input: file.replace("max: null", "max:") })).code).toBe(0);
    expect(settingsOf(await product.api("GET", "/sources/safe"))).toEqual(["append_only", "keep", "auto"]);
  });

  it("spares kept rows, recovers from another database when told to, and discards what that saved", async () => {
    const refreshed = await cli.json("refresh", "safe", "orders", "--keep-rows", "--wait");
    expect(refreshed.result.deleted).toBe(0);
    await server.createDatabase("staging");
    await server.query(
      "staging",
      "CREATE TABLE orders (id serial PRIMARY KEY); CREATE TABLE offers (id serial PRIMARY KEY)",
    );
    expect((await cli.json("refresh", "safe", "orders", "--wait")).result.deleted).toBe(1);

    const recover = ["recover", "safe", "--upstream", urlOf("staging"), "--yes"];
    expect(await cli.run(recover)).toMatchObject({ code: 1, stderr: expect.stringContaining("other_database") });
    await cli.json(...recover, "--other-database");
    await cli.json("wait", "safe");
    const [other, saved] = (await cli.json("saved", "safe")).saved_rows;
    expect(await server.query("safe_copy", saved.query)).toContainEqual(expect.objectContaining({ id: 2 }));
    await expectDescribed("POST", "/sources/{name}/saved-rows/discard", { names: [other.name] }, "safe");
    expect((await cli.run(["discard", "safe"])).code).toBe(2);
    expect(await cli.json("discard", "safe", "--yes")).toEqual({ discarded: [saved.name] });
    await product.api("DELETE", "/sources/safe");
  });
});

describe("a move", () => {
  async function createMove(name: string): Promise<void> {
    for (const side of ["old", "new"]) await server.createDatabase(`${name}_${side}`);
    await server.query(`${name}_old`, "CREATE TABLE notes (id serial PRIMARY KEY)");
    const sides = ["--upstream", urlOf(`${name}_old`), "--destination", urlOf(`${name}_new`)];
    await cli.json("create", name, ...sides, "--destination-writes", "refused", "--wait");
  }

  it("cuts over through PgBouncer with a way back, goes back, and finishes", async () => {
    await createMove("trip");
    expect((await cli.run(["export", "trip"])).stdout).toContain("destination_writes: refused");
    expect(await cli.run(["finish", "trip"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("not_cut_over"),
    });
    const pooler = await TestPgBouncer.start({ port: server.port, database: "trip_old" }, "app");
    onTestFinished(() => pooler.destroy());
    await pooler.edit({ port: server.port, database: "trip_new" });
    const cutover = ["cutover", "trip", "--reverse", "--yes", "--pause-seconds-max", "1m", "--pgbouncer", "-"];
    expect((await cli.run(cutover)).code).toBe(2);

    const moved = await cli.run([...cutover, "--pgbouncer-database", "shop"], { input: pooler.consoleUrl });
    expect(moved, moved.stdout + moved.stderr).toMatchObject({ code: 0 });
    expect(moved.stdout).toMatch(
      /reverse source is trip_back[^]*new database takes writes[^]*tidemark finish trip_back/,
    );
    expect(moved.stdout + moved.stderr).not.toContain(CONSOLE_PASSWORD);
    const { request } = (await product.api("GET", "/sources/trip/migration")).cutover;
    expect(request).toMatchObject({ stop_writers: true, pause_seconds_max: 60 });
    expect((await cli.run(["cutover", "trip", "--yes"])).stderr).toContain("To go back: tidemark cutover trip_back");

    await server.query("trip_new", "INSERT INTO notes DEFAULT VALUES");
    expect((await cli.run(["cutover", "trip_back"])).stderr).toMatch(/goes back to the old database.*no way back/);
    expect((await cli.json("cutover", "trip_back", "--stop-writers", "--yes")).result.safe_to_switch).toBe(true);
    expect(await server.query("trip_old", "TABLE notes")).toEqual([{ id: 1 }]);
    expect((await cli.run(["status", "trip"])).stdout).toContain("The old database takes writes");
    expect((await cli.run(["finish", "trip"])).code).toBe(2);
    expect((await cli.run(["finish", "trip", "--yes"])).stdout).toMatch(
      /deleted trip, trip_back[^]*trip_new stays read-only.*ALTER DATABASE/,
    );
  });

  it("offers no SQL that opens the old database while the way back writes to it", async () => {
    await createMove("hop");
    await cli.json("cutover", "hop", "--reverse", "--yes");
    const { stdout } = await cli.run(["delete", "hop", "--yes"]);
    expect(stdout).toContain("hop_back keeps it current");
    expect(stdout).not.toContain("ALTER DATABASE");
    expect(await expectDescribed("POST", "/sources/{name}/finish", {}, "hop_back")).toMatchObject({ left: [] });
  });
});

describe("the API's description", () => {
  it("has every route and method in app/, and no other", async () => {
    const app = path.join(import.meta.dirname, "../../app");
    // The pages' own routes, the answer to unknown ones, and the description's second address.
    const unlisted = /^(api\/dashboard\/|api\/\[\.\.\.|openapi\.json\/)/;
    const inApp = readdirSync(app, { recursive: true, encoding: "utf8" })
      .filter((file) => file.endsWith("/route.ts") && !unlisted.test(file))
      .flatMap((file) =>
        [...readFileSync(path.join(app, file), "utf8").matchAll(/^export (?:const|async function) ([A-Z]+)\b/gm)].map(
          ([, method]) => `${method} /${path.dirname(file).replace(/\[(\w+)\]/g, "{$1}")}`,
        ),
      );
    const { paths, servers } = JSON.parse((await product.call("GET", "/openapi.json")).text);
    const described = Object.entries<object>(paths).flatMap(([route, operations]) =>
      Object.entries(operations).map(
        ([method, operation]) =>
          `${method.toUpperCase()} ${(operation.servers ?? servers)[0].url.replace(/\/$/, "")}${route}`,
      ),
    );
    expect(described.sort()).toEqual(inApp.sort());
  });

  it("refuses a wrong method in JSON, and names the right ones", async () => {
    for (const { prefix = API_PREFIX, path: route, method } of listRoutes()) {
      const response = await fetch(product.url + prefix + route.replace(/\{\w+\}/, "x"), {
        method: "OPTIONS",
        headers: { authorization: `Bearer ${product.token}` },
      });
      expect([route, response.status, await response.text()]).toEqual([
        route,
        405,
        expect.stringContaining('"method_not_allowed"'),
      ]);
      expect(response.headers.get("allow")).toContain(method);
    }
    expect((await product.call("GET", "/api/v1/sources/shop/pause")).status).toBe(405);
  });

  it("fits the real answer of each route", async () => {
    const receiver = createServer((_, response) => response.end()).listen(0, "127.0.0.1");
    onTestFinished(() => void receiver.close());
    await once(receiver, "listening");
    const [url, tables] = [urlOf("shop"), ["orders"]];
    const definition = {
      name: "brief",
      upstream_url: url,
      destination_url: await server.createDatabase("brief"),
      tables,
    };
    const calls: Parameters<typeof expectDescribed>[] = [
      ["POST", "/connections/inspect", { url }],
      ["POST", "/connections/tables", { url }],
      ["POST", "/connections/preview-rule", { url, rule: { table: "orders", as: "sales" } }],
      ["POST", "/sources/{name}/preview-rule", { rule: { table: "orders", columns: { id: "omit" } } }],
      ["POST", "/preflight", definition],
      ["POST", "/sources", definition],
      ["PATCH", "/sources/{name}", { copy_connections: 1 }, "brief"],
      ["PUT", "/sources/{name}", { tables }, "brief"],
      ["POST", "/sources/{name}/tables/add", { tables: ["later"] }, "brief"],
      ["POST", "/sources/{name}/tables/remove", { tables: ["later"] }, "brief"],
      ["POST", "/sources/{name}/pause", undefined, "brief"],
      ["POST", "/sources/{name}/tables/connected", { tables }],
      ["POST", "/sources/{name}/wait", { timeout_seconds: 60 }],
      ["POST", "/sources/{name}/resume"],
      ["POST", "/sources/{name}/recover", { dry_run: true }],
      ["POST", "/sources/{name}/cutover/allow-writes"],
      ["POST", "/tokens", { name: "shop" }],
      ["POST", "/webhooks", { name: "shop", url: `http://127.0.0.1:${(receiver.address() as AddressInfo).port}` }],
      ["POST", "/webhooks/{name}/test"],
      ["PATCH", "/alerts/limits", { lag_seconds: 600 }],
    ];
    for (const call of calls) await expectDescribed(...call);
    const queued = await expectDescribed("POST", "/sources/{name}/refresh", { tables }, "brief");
    await expectDescribed("POST", "/jobs/{id}/cancel", undefined, queued.id);
    for (const [route, body] of [
      ["verify", { tables }],
      ["cutover", { rehearse: true }],
    ] as const) {
      const { id } = await expectDescribed("POST", `/sources/{name}/${route}`, body);
      await until("the job ends", async () => (await product.api("GET", `/jobs/${id}`)).status !== "running");
      expect((await expectDescribed("GET", "/jobs/{id}", undefined, id)).status).toBe("succeeded");
    }
    for (const { method, path: route } of listRoutes())
      if (method === "GET" && !route.includes("{id}")) await expectDescribed(method, route);
    await expectDescribed("DELETE", "/sources/{name}", undefined, "brief");
    // The first source may have copied its table by now.
    await product.api("POST", "/sources", { ...definition, existing_rows: "merge" });
    await product.api("POST", "/sources/brief/pause");
    await server.query("postgres", "ALTER DATABASE brief ALLOW_CONNECTIONS false");
    expect((await cli.run(["delete", "brief"])).stderr).toContain("will never arrive");
    await cli.json("delete", "brief", "--force", "--yes");
    expect((await cli.run(["list"])).stderr).toContain("See tidemark leftovers");
    expect((await cli.run(["leftovers"])).stdout).toMatch(/Left by brief.*\n.*tidemark\.sources/);
    const [{ id: leftover }] = (await expectDescribed("GET", "/leftovers")).leftovers;
    await expectDescribed("DELETE", "/leftovers/{id}", undefined, String(leftover));
    expect((await cli.run(["dismiss", String(leftover)])).code).toBe(5);
    await expectDescribed("DELETE", "/tokens/{name}");
    await expectDescribed("DELETE", "/webhooks/{name}");

    // Approving needs a change that is held, and answers with a source like many others.
    const untried = listRoutes()
      .map(({ method, path: route }) => `${method} ${route}`)
      .filter((route) => !answered.has(route));
    expect(untried).toEqual(["POST /sources/{name}/schema-changes/approve"]);
  });
});

describe("ending a source", () => {
  it("says how it would recover, cuts over, and deletes only once the user agrees", async () => {
    expect((await cli.run(["recover", "shop", "--dry-run"])).stdout).toContain("would continue with no copy");
    expect((await cli.run(["cutover", "shop"])).code).toBe(2);
    expect(await cli.run(["cutover", "shop", "--yes"])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("Safe to switch"),
    });
    const file = `sources: [{name: shop, upstream_url: "\${SHOP_URL}", destination_url: "\${COPY_URL}", schema_changes: hold, tables: ${JSON.stringify(["orders", "offers", SPACED, SHELLY, ESCAPING])}}]`;
    expect((await cli.run(["apply", "-", "--check"], { input: file })).code).toBe(0);
    for (const [reply, code, left] of [
      ["", 1, ["shop"]],
      ["y", 0, []],
    ] as const) {
      const deleting = await onTerminal("tidemark delete shop");
      await deleting.shows("[y/N]");
      deleting.type(`${reply}\r`);
      expect([(await deleting.ended).code, await sourceNames()]).toEqual([code, left]);
    }
  });
});
