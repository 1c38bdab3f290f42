/** Two Tidemarks on one store, and a source whose password is a marker and whose table has an awkward name. */
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmod, readFile, stat, writeFile } from "node:fs/promises";
import { request as httpRequest } from "node:http";
import path from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { PAGE_REQUEST_HEADER } from "../../app/_client/protocol";
import { secretInFile } from "../../lib/cli/secrets";
import { CLIENT_ADDRESS_HEADER } from "../../lib/domain/client-address";
import { REQUEST_BODY_BYTES_MAX } from "../../lib/domain/limits";
import { WRONG_TOKENS_MAX } from "../../lib/operations/access/guess-limit";
import { quoteIdentifier } from "../../lib/postgres/quote";
import { ensureProgram } from "../../scripts/debian.mjs";
import type { TestPostgres } from "../support/postgres";
import { livingProcesses } from "../support/processes";
import { startProduct, type Product } from "../support/product";
import { OWNER, Side, startOwnedPostgres } from "../support/rig";
import { runProgram } from "../support/run-program";
import { HTTP_METHODS, readSurface, type Surface } from "../support/surface";
import { until } from "../support/until";
import { WebhookListener } from "../support/webhook-listener";

const MARKER = `hush${randomBytes(6).toString("hex")}`;
const ODD_TABLE = `public.${quoteIdentifier('<!channel> "a\\b"\n} 1 & *c*')}`;
const RULES = path.join(import.meta.dirname, "../../deploy/prometheus/alerts.yml");

const OPEN_ROUTES = ["/api/health"];
const OPEN_ACTIONS = ["signInAction", "signOutAction"];

let server: TestPostgres;
let first: Product;
let second: Product;
let listener: WebhookListener;
let up: Side;
let down: Side;
let surface: Surface;
let promtool: string;

const withPassword = (url: string, password = MARKER) => url.replace("@", `:${password}@`);
const codeOf = ({ text }: { text: string }) => /"code":"(\w+)"/.exec(text)?.[1];
const caughtUp = () => first.api("POST", "/sources/shop/wait", { timeout_seconds: 90 });
const newToken = async (name: string, role: string): Promise<string> =>
  (await first.api("POST", "/tokens", { name, role })).token;

async function send(product: Product, route: string, init: RequestInit) {
  const response = await fetch(product.url + route, { redirect: "manual", ...init });
  return { status: response.status, headers: response.headers, text: await response.text() };
}

function act(product: Product, name: string, args: unknown[], headers: Record<string, string> = {}) {
  const { id, page } = surface.actions.find((action) => action.name === name)!;
  const init = { method: "POST", headers: { "Next-Action": id, Origin: product.url, ...headers } };
  return send(product, page, { ...init, body: JSON.stringify(args) });
}

/** Gives the headers of the pages' own requests. */
async function signIn(token: string, product = first) {
  const { headers } = await act(product, "signInAction", [token]);
  return { Cookie: headers.getSetCookie()[0]!.split(";")[0]!, [PAGE_REQUEST_HEADER]: "1" };
}

/** Without what changes by itself: times, the worker, measurements and their history. */
async function storeContents() {
  const tables = await server.query("store", "SELECT tablename FROM pg_tables WHERE schemaname = 'tidemark_store'");
  const rows = [];
  for (const { tablename } of tables.filter(({ tablename }) => tablename !== "samples"))
    for (const row of await server.query("store", `SELECT * FROM tidemark_store.${tablename}`))
      rows.push(
        JSON.stringify([
          tablename,
          Object.entries(row).filter(([name]) => !/_at$|^(progress$|worker_|lease_)/.test(name)),
        ]),
      );
  return rows.sort();
}

beforeAll(async () => {
  surface = readSurface({ name: "shop" });
  [server, listener, promtool] = await Promise.all([
    startOwnedPostgres(),
    WebhookListener.start(),
    ensureProgram("promtool", "prometheus"),
  ]);
  for (const database of ["store", "up", "down"]) await server.createDatabase(database, `OWNER ${OWNER}`);
  [up, down] = [new Side(server, "up"), new Side(server, "down")];
  await up.run(`CREATE TABLE ${ODD_TABLE} (id int PRIMARY KEY); CREATE TABLE notes (id int PRIMARY KEY)`);
  await up.run("INSERT INTO notes VALUES (1)");

  const options = {
    args: ["--store-url", withPassword(server.url("store", OWNER))],
    env: { TIDEMARK_SECRET_KEY: randomBytes(32).toString("base64") },
  };
  [first, second] = await Promise.all([startProduct(options), startProduct(options)]);
  const urls = { upstream_url: withPassword(up.url), destination_url: withPassword(down.url) };
  await first.api("POST", "/sources", { name: "shop", ...urls });
  await caughtUp();
}, 600_000);

afterAll(async () => {
  listener.stop();
  await Promise.all([first.destroy(), second.destroy()]);
  await server.destroy();
});

describe("the walk over every page, route and action", () => {
  test("finds them", () => {
    expect(surface.pages).toEqual(expect.arrayContaining(["/", "/settings", "/sources/shop"]));
    expect(surface.routes).toEqual(expect.arrayContaining(["/metrics", "/api/v1/sources/shop/pause", "/api/1"]));
    expect(surface.actions.map(({ name }) => name)).toContain("deleteSourceAction");
  });

  test("a stranger is let in nowhere", async () => {
    const forged = { ...(await signIn(first.token)) };
    forged.Cookie = forged.Cookie.replace(/=.*/, `=${"0".repeat(64)}`);

    for (const page of surface.pages.filter((each) => each !== "/sign-in"))
      for (const headers of [{}, forged])
        expect((await send(first, page, { headers })).headers.get("location"), page).toMatch(/^\/sign-in/);

    for (const route of surface.routes.filter((each) => !OPEN_ROUTES.includes(each)))
      for (const method of HTTP_METHODS)
        for (const headers of [{}, { Authorization: `Bearer ${first.token}x` }, forged]) {
          const answer = await send(first, route, { method, headers });
          // For a method that a route lacks, Next.js runs none of its code.
          if (answer.status === 405 && answer.text === "" && !route.startsWith("/api/v1/")) continue;
          expect([answer.status, codeOf(answer)], `${method} ${route}`).toEqual([401, "unauthorized"]);
        }

    for (const { name } of surface.actions.filter((each) => !OPEN_ACTIONS.includes(each.name)))
      for (const headers of [{}, forged])
        expect(codeOf(await act(first, name, ["shop"], headers)), name).toBe("unauthorized");

    expect((await send(first, "/api/health", {})).text).toBe('{"status":"ok"}');
  });

  test("a read-only token changes nothing, and makes the server connect nowhere", async () => {
    const token = await newToken("reader", "read-only");
    const session = await signIn(token);
    await first.api("POST", "/sources/shop/pause");
    onTestFinished(() => first.api("POST", "/sources/shop/resume"));
    const url = `postgres://app@${listener.host}/db`;
    const fields = { name: "other", url, upstream_url: url, destination_url: url };
    const before = await storeContents();

    const admitted = new Set<string>();
    for (const route of surface.routes.filter((each) => !OPEN_ROUTES.includes(each)))
      for (const method of HTTP_METHODS)
        for (const headers of [{ Authorization: `Bearer ${token}` }, session]) {
          const body = method === "GET" ? undefined : JSON.stringify(fields);
          const { status } = await send(first, `${route}?${new URLSearchParams({ url })}`, { method, headers, body });
          if (status !== 403 && status !== 405) admitted.add(`${method} ${route}`);
        }
    expect([...admitted].filter((call) => !call.startsWith("GET"))).toEqual(["POST /api/v1/sources/shop/wait"]);
    expect(admitted).toContain("GET /metrics");
    expect(admitted).not.toContain("GET /api/v1/tokens");
    expect(admitted).not.toContain("GET /api/v1/webhooks");

    for (const route of surface.routes) await send(first, route, { headers: session });
    for (const page of surface.pages)
      expect((await send(first, page, { headers: session })).status, page).toBeLessThan(500);
    for (const { name } of surface.actions.filter((each) => !OPEN_ACTIONS.includes(each.name)))
      expect(codeOf(await act(first, name, ["shop", fields], session)), name).toBe("forbidden");

    expect(await storeContents()).toEqual(before);
    expect(listener.connections).toBe(0);
  });

  test("every script of every page carries that answer's own nonce", async () => {
    const headers = await signIn(first.token);
    const nonces = [];
    for (const page of [...surface.pages, "/no-such-page"]) {
      const answer = await send(first, page, { headers });
      const nonce = /script-src 'self' 'nonce-([^']+)';/.exec(answer.headers.get("content-security-policy")!)?.[1];
      const scripts = answer.text.match(/<script[^>]*>/g) ?? [];
      expect(scripts, page).not.toEqual([]);
      expect(
        scripts.filter((tag) => !tag.includes(`nonce="${nonce}"`) && !tag.includes(' src="/')),
        page,
      ).toEqual([]);
      nonces.push(nonce);
    }
    expect(new Set(nonces).size).toBe(nonces.length);
  });
});

describe("tokens and sessions", () => {
  test("events name the token that asked, and none for Tidemark's own doings", async () => {
    const [ada, bo] = [await newToken("Ada L.", "admin"), await newToken("bo", "admin")];
    await Promise.all([
      second.call("POST", "/api/v1/sources/shop/verify", {}, ada),
      act(second, "refreshTablesAction", ["shop", { tables: ["notes"] }], await signIn(bo)),
    ]);
    // Neither job may reach into a later test.
    await caughtUp();
    await until("it is verified", async () => (await first.api("GET", "/sources/shop/migration")).verify.ended_at);
    const { events } = await first.api("GET", "/sources/shop/events");
    const actorOf = (code: string) => events.find((event: any) => event.code === code).actor;
    expect(["source_created", "verify_requested", "refresh_requested"].map(actorOf)).toEqual(["admin", "Ada L.", "bo"]);
    expect(events.filter(({ actor }: any) => actor === undefined)).not.toEqual([]);
  });

  test("revoking a token ends it and its sessions on every server, also once its name is used again", async () => {
    const token = await newToken("zoë@example.com", "admin");
    const callers = [{ Authorization: `Bearer ${token}` }, await signIn(token)];
    const statuses = () =>
      Promise.all(callers.map(async (headers) => (await send(second, "/api/v1/me", { headers })).status));
    expect(await statuses()).toEqual([200, 200]);
    expect((await first.api("GET", "/tokens")).tokens).toContainEqual(
      expect.objectContaining({ name: "zoë@example.com", created_by: "admin", last_used_at: expect.any(String) }),
    );

    await first.api("DELETE", `/tokens/${encodeURIComponent("zoë@example.com")}`);
    await newToken("zoë@example.com", "admin");
    expect(await statuses()).toEqual([401, 401]);
    await until("the log says who", () => first.log().includes(String.raw`\"admin\" revoked the token \"zoë`));
  });

  test("signing out revokes the cookie itself, and no other", async () => {
    const token = await newToken("two browsers", "read_only");
    const [leaving, staying] = [await signIn(token), await signIn(token)];
    await act(first, "signOutAction", [], leaving);
    expect((await send(second, "/api/v1/me", { headers: leaving })).status).toBe(401);
    expect((await send(second, "/api/v1/me", { headers: staying })).text).toContain("two browsers");
  });

  test("a session ends when it expires, and with a change of the built-in token", async () => {
    const headers = await signIn(first.token);
    expect((await send(first, "/api/v1/me", { headers })).status).toBe(200);
    expect((await send(second, "/api/v1/me", { headers })).status).toBe(401);
    await server.query("store", "UPDATE tidemark_store.browser_sessions SET expires_at = now()");
    expect((await send(first, "/api/v1/me", { headers })).status).toBe(401);
  });

  test("the cookie is closed to scripts, Secure behind TLS, and opens the API only to the pages' requests", async () => {
    const behindTls = { Origin: "https://tidemark.example", "X-Forwarded-Host": "tidemark.example" };
    const [cookie] = (await act(first, "signInAction", [first.token], behindTls)).headers.getSetCookie();
    expect(cookie!.split("; ")).toEqual(
      expect.arrayContaining(["HttpOnly", "Secure", "SameSite=lax", "Max-Age=604800"]),
    );
    expect((await send(first, "/api/v1/me", { headers: { Cookie: cookie!.split(";")[0]! } })).status).toBe(401);
  });

  test("a foreign origin or host is refused, whatever the token", async () => {
    const session = await signIn(first.token);
    for (const Origin of [second.url, "https://elsewhere.example", "null"]) {
      const headers = { ...session, Origin };
      expect(codeOf(await send(first, "/api/v1/sources/shop/pause", { method: "POST", headers }))).toBe(
        "foreign_origin",
      );
      expect(codeOf(await act(first, "pauseSourceAction", ["shop"], headers))).toBe("foreign_origin");
    }
    const headers = { ...session, Host: "elsewhere.example" };
    const [response] = await once(httpRequest(`${first.url}/api/v1/me`, { headers }).end(), "response");
    expect(response.resume().statusCode).toBe(421);
  });

  test("wrong tokens are limited, and right ones get through meanwhile", async () => {
    const named = await newToken("steady", "read_only");
    const codes = [];
    // Enough for one whole window, though another may end on the way.
    for (let guess = 0; guess <= 2 * WRONG_TOKENS_MAX; guess++) {
      const claimed = { "X-Forwarded-For": `192.0.2.${guess}`, [CLIENT_ADDRESS_HEADER]: `192.0.2.${guess}` };
      const bearer = await send(second, "/api/v1/me", { headers: { ...claimed, Authorization: `Bearer ${guess}` } });
      codes.push([codeOf(bearer), codeOf(await act(second, "signInAction", ["wrong"], claimed))]);
    }
    expect(codes[0]).toEqual(["unauthorized", "wrong_token"]);
    expect(codes.map(([bearer]) => bearer)).toContain("too_many_attempts");
    expect(codes.map(([, signIn]) => signIn)).toContain("too_many_attempts");
    for (const token of [named, second.token]) {
      expect((await second.call("GET", "/api/v1/me", undefined, token)).status).toBe(200);
      expect((await send(second, "/api/v1/me", { headers: await signIn(token, second) })).status).toBe(200);
    }
  });

  test.each<[string, string, unknown, number, string]>([
    ["POST", "/tokens", { name: "Admin" }, 409, "token_exists"],
    ["POST", "/tokens", { name: "<b>" }, 400, "invalid_request"],
    ["POST", "/tokens", { name: "x", role: "root" }, 400, "invalid_request"],
    ["DELETE", "/tokens/admin", undefined, 409, "token_built_in"],
    ["DELETE", "/tokens/%00", undefined, 404, "unknown_token"],
    ["POST", "/webhooks", { url: "file:///hook" }, 400, "invalid_request"],
    ["POST", "/webhooks/absent/test", {}, 404, "unknown_webhook"],
    ["PATCH", "/alerts/limits", { lag_seconds: -1 }, 400, "invalid_request"],
    ["PUT", "/tokens", {}, 405, "method_not_allowed"],
    ["POST", "/sauces", {}, 404, "unknown_route"],
  ])("%s %s %j is refused", async (method, route, body, status, code) => {
    const answer = await first.call(method, `/api/v1${route}`, body);
    expect([answer.status, codeOf(answer)]).toEqual([status, code]);
  });

  test("a malformed or oversized body gets a JSON error", async () => {
    const headers = { Authorization: `Bearer ${first.token}` };
    const post = async (body: string) =>
      codeOf(await send(first, "/api/v1/sources", { method: "POST", headers, body }));
    expect(await post("{name: 1}")).toBe("malformed_json");
    expect(await post(" ".repeat(REQUEST_BODY_BYTES_MAX + 1))).toBe("body_too_large");
  });
});

describe("metrics", () => {
  test("pass promtool, agree with the API, and keep an odd name as text", async () => {
    await caughtUp();
    const { text } = await second.call("GET", "/metrics");
    await runProgram(promtool, ["check", "metrics"], text);
    expect(text).toContain('tidemark_snapshot_records_staged{source="shop",table="public.notes"} 1\n');
    expect(text).toContain('tidemark_source_status{source="shop",status="running"} 1\n');
    expect(text).toContain(String.raw`{source="shop",table="public.\"<!channel> \"\"a\\b\"\"\n} 1 & *c*\""} `);
    const offset = /^tidemark_offset_committed\{source="shop",table="public.notes"\} (\d+)$/m.exec(text)?.[1];
    const { offset_committed } = await first.api("GET", "/sources/shop");
    const [{ later }] = await up.query("SELECT ($1::pg_lsn - '0/0')::float8 AS later", [offset_committed]);
    expect(Number(offset)).toBeGreaterThan(later / 2);
    expect(Number(offset)).toBeLessThanOrEqual(later);
  });

  test("the example rules are valid, fire when they should, and name only metrics that exist", async () => {
    await runProgram(promtool, ["check", "rules", RULES]);
    await runProgram(promtool, ["test", "rules", RULES.replace(".yml", ".test.yml")]);
    await runProgram(promtool, ["check", "config", "--syntax-only", RULES.replace("alerts", "prometheus")]);
    const { text } = await first.call("GET", "/metrics");
    for (const [name] of (await readFile(RULES, "utf8")).matchAll(/tidemark_\w+/g))
      expect(text).toContain(`# TYPE ${name} `);
  });
});

describe("alerts", () => {
  const heard = (kind: string) => listener.delivered.filter(({ alert }) => alert.kind === kind);
  const hears = async (kind: string, statuses: string[]) => {
    await until(`${kind} is ${statuses.join(", ")}`, () => heard(kind).length >= statuses.length);
    expect(heard(kind).map(({ alert }) => alert.status)).toEqual(statuses);
    return heard(kind).at(-1)!.text;
  };

  beforeAll(async () => {
    await caughtUp();
    await first.api("POST", "/webhooks", { name: "ops", url: ` http://user:${MARKER}@${listener.host}/${MARKER}\n` });
  });

  test("a test is sent at once, and a redirect is a failure", async () => {
    await second.api("POST", "/webhooks/ops/test");
    expect(listener.requests).toMatchObject([
      {
        path: `/${MARKER}`,
        headers: { "content-type": "application/json", authorization: `Basic ${btoa(`user:${MARKER}`)}` },
        message: { text: expect.stringContaining("[TEST]") },
      },
    ]);
    listener.status = 307;
    const refusal = await first.call("POST", "/api/v1/webhooks/ops/test");
    listener.status = 200;
    expect([refusal.status, listener.requests.length]).toEqual([422, 2]);
    expect(refusal.text).toContain("307");
    expect(refusal.text).not.toContain(MARKER);
  });

  test("a held table and its lag fire once and clear once, and their text stays text", async () => {
    await first.api("PATCH", "/alerts/limits", { held_seconds: 0.5 });
    await down.run(`ALTER TABLE ${ODD_TABLE} ADD CONSTRAINT "<https://a.example|b>" CHECK (id < 0)`);
    await up.run(`INSERT INTO ${ODD_TABLE} VALUES (1)`);
    const text = await hears("table_held", ["firing"]);
    expect(text.split("\n")).toEqual([
      "[FIRING] shop: tables are held",
      expect.stringMatching(/^public\."&lt;!channel&gt; .* 1 &amp; \*c\*": .*&lt;https:\/\/a\.example\|b&gt;/),
    ]);
    await first.api("PATCH", "/alerts/limits", { lag_seconds: 1 });
    await hears("lag", ["firing"]);
    expect((await second.api("GET", "/alerts")).alerts).toMatchObject([{ kind: "lag" }, { table: ODD_TABLE }]);
    // Before the table catches up: on a busy machine, even a healthy source's lag would cross so low a limit.
    await first.api("PATCH", "/alerts/limits", { lag_seconds: 3600 });

    await down.run(`ALTER TABLE ${ODD_TABLE} DROP CONSTRAINT "<https://a.example|b>"`);
    await hears("table_held", ["firing", "resolved"]);
    await hears("lag", ["firing", "resolved"]);
    await first.api("PATCH", "/alerts/limits", { held_seconds: null });
  });

  test("a difference is told once across a receiver's outage and a restart, and clears", async () => {
    listener.status = 503;
    await down.run("DELETE FROM notes");
    await first.api("POST", "/sources/shop/verify");
    const failed = await until("an attempt fails", () => listener.requests.find(({ status }) => status === 503));
    await Promise.all([first.stop(), second.stop()]);
    listener.status = 200;
    await Promise.all([first.start(), second.start()]);
    expect(await hears("verify_difference", ["firing"])).toContain("public.notes");
    expect(heard("verify_difference")[0]).toEqual(failed.message);

    await down.run("INSERT INTO notes VALUES (1)");
    await first.api("POST", "/sources/shop/verify");
    await hears("verify_difference", ["firing", "resolved"]);
  });

  test("the WAL that a paused source keeps is measured, and so is the failure that follows its slot's loss", async () => {
    const { upstream } = await first.api("POST", "/sources/shop/pause");
    await first.api("PATCH", "/alerts/limits", { retained_wal_bytes: upstream.retained_wal_bytes + 8_000_000 });
    await up.query("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 16000000))");
    expect(await hears("retained_wal", ["firing"])).toMatch(/keeps [\d.]+ MiB/);

    await until("the slot is dropped", () => up.query("SELECT pg_drop_replication_slot($1)", [upstream.slot]));
    await first.call("POST", "/api/v1/sources/shop/resume");
    expect(await hears("source_failed", ["firing"])).toContain("slot_missing");
    await first.api("POST", "/sources/shop/recover");
    await hears("source_failed", ["firing", "resolved"]);
    await hears("retained_wal", ["firing", "resolved"]);
    const ids = listener.delivered.map(({ alert }) => alert.id);
    expect(new Set(ids).size).toBe(ids.length);
  });
});

describe("secrets and logs", () => {
  test("no password, webhook address or token is in any answer, page, export, log, process list or the store", async () => {
    const token = await newToken("secret", "admin");
    const session = await signIn(token);
    const seen: string[] = [];
    for (const address of [...surface.pages, ...surface.routes])
      seen.push((await send(first, address, { headers: session })).text);

    const absent = withPassword(server.url("absent", OWNER));
    for (const url of [absent, `${absent}?${MARKER}`, absent.replace("postgres:", "mysql:"), `password=${MARKER} '`]) {
      const urls = { upstream_url: url, destination_url: url };
      const answers = [
        await first.call("POST", "/api/v1/connections/inspect", { url }),
        await first.call("POST", "/api/v1/preflight", { name: "other", ...urls }),
        await first.call("POST", "/api/v1/sources", { name: "other", ...urls }),
        await first.call("PATCH", "/api/v1/sources/shop", urls),
        await first.call("POST", "/api/v1/webhooks", { url }),
      ];
      seen.push(...answers.map(({ text }) => text));
    }
    const cli = path.join(import.meta.dirname, "../../dist/cli.js");
    const env = { ...process.env, TIDEMARK_URL: first.url, TIDEMARK_TOKEN: token };
    const { stdout: exported } = await promisify(execFile)(process.execPath, [cli, "export"], { env });
    expect(exported).toContain("shop");

    const places = {
      answers: seen.join(),
      exported,
      log: first.log() + second.log(),
      processes: JSON.stringify(await livingProcesses()),
      webhooks: JSON.stringify(listener.delivered),
      store: await runProgram(server.binary("pg_dump"), [server.url("store")]),
    };
    for (const [place, text] of Object.entries(places))
      for (const secret of [MARKER, token, first.token, session.Cookie.split("=")[1]!])
        expect(
          text.split("\n").filter((line) => line.includes(secret)),
          place,
        ).toEqual([]);
  });

  test("every process logs JSON lines, even what Next.js prints", async () => {
    const headers = { "Next-Action": surface.actions[0]!.id };
    const earlier = first.log().length;
    await send(first, surface.actions[0]!.page, { method: "POST", headers, body: "not arguments" });
    await until("the web server logs", () => first.log().includes("tidemark web", earlier));
    // What follows the last newline has not arrived whole.
    const lines = [first, second].flatMap((product) => product.log().split("\n").slice(0, -1));
    const records = lines.map((line) => JSON.parse(line));
    for (const record of records) expect(Object.keys(record)).toEqual(expect.arrayContaining(["level", "time", "msg"]));
    expect(records.map(({ name }) => name)).toEqual(expect.arrayContaining(["tidemark", "worker"]));
  });

  test("a key file that was left open to others is closed", async () => {
    const file = path.join(first.dataDir, "restored-key");
    await writeFile(file, "key\n");
    await chmod(file, 0o644);
    expect((await secretInFile(file, "hex")).value).toBe("key");
    expect((await stat(file)).mode & 0o777).toBe(0o600);
  });
});
