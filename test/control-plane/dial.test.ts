import { createPrivateKey } from "node:crypto";
import dns from "node:dns";
import { writeFile } from "node:fs/promises";
import { createServer, type AddressInfo } from "node:net";
import path from "node:path";
import { TLSSocket } from "node:tls";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { freePort } from "../../lib/cluster/free-port";
import { inspectConnection } from "../../lib/operations/sources/connections/inspect-connection";
import { dial } from "../../lib/postgres/dial";
import { findAnsweringServer } from "../../lib/upstream/cutover/answers";
import { makeCertificate } from "../support/certificate";
import { startPostgres, type TestPostgres } from "../support/postgres";

const PASSWORD = "p@ss/w#rd?";
const ACCESS = `
  host all postgres 127.0.0.1/32 trust
  host replication postgres 127.0.0.1/32 trust
  hostssl all tls_only 127.0.0.1/32 trust
  hostnossl all plain_only 127.0.0.1/32 trust
  hostssl all certified 127.0.0.1/32 cert
  host all clear 127.0.0.1/32 password
  host all shop 127.0.0.1/32 scram-sha-256`;

let secure: TestPostgres;
let standby: TestPostgres;
const pem: Record<string, string> = {};

beforeAll(async () => {
  secure = await startPostgres();
  await secure.query(
    "postgres",
    `CREATE ROLE shop LOGIN REPLICATION PASSWORD '${PASSWORD}'; CREATE ROLE clear LOGIN PASSWORD '${PASSWORD}';
     CREATE ROLE tls_only LOGIN; CREATE ROLE plain_only LOGIN; CREATE ROLE certified LOGIN`,
  );
  standby = await startPostgres({ standbyOf: secure });
  ({ certificate: pem.server, key: pem.serverKey } = await makeCertificate(secure, "server", "db.test"));
  ({ certificate: pem.client, key: pem.clientKey } = await makeCertificate(secure, "client", "certified"));
  await writeFile(path.join(secure.directory, "pg_hba.conf"), ACCESS);
  await secure.configure({ ...secure.settings, ssl: "on", ssl_ca_file: "client.crt" });
  await secure.restart();
});
afterAll(() => Promise.all([standby.destroy(), secure.destroy()]));
afterEach(() => vi.unstubAllEnvs());

/** Later parameters replace earlier ones. */
async function reach(more: string, replication = false) {
  const base = `host=127.0.0.1 port=${secure.port} dbname=postgres user=shop password=${PASSWORD}`;
  const client = await dial(`${base} ${more}`, { applicationName: "dial test", replication });
  onTestFinished(() => client.end());
  return client;
}

async function isEncrypted(more: string) {
  return (await reach(more)).connection.stream instanceof TLSSocket;
}

test("a server that asks for a password which no file gives is not taken for lost", async () => {
  const upstream_url = `host=127.0.0.1 port=${secure.port} dbname=postgres user=shop password_file=token`;
  vi.stubEnv("TIDEMARK_PASSWORD_DIR", secure.directory);
  expect(await findAnsweringServer({ upstream_url, primary_url: null })).toBe("upstream");
  await writeFile(path.join(secure.directory, "token"), "expired");
  expect(await findAnsweringServer({ upstream_url, primary_url: null })).toBe("upstream");
});

test("each sslmode encrypts when libpq would", async () => {
  expect(await isEncrypted("")).toBe(true);
  expect(await isEncrypted("sslmode=require")).toBe(true);
  expect(await isEncrypted("sslmode=require sslnegotiation=direct")).toBe(true);
  expect(await isEncrypted("sslmode=disable")).toBe(false);
  expect(await isEncrypted("sslmode=allow")).toBe(false);
  expect(await isEncrypted("sslmode=allow user=tls_only")).toBe(true);
  expect(await isEncrypted("user=plain_only")).toBe(false);
  expect(await isEncrypted(`port=${standby.port}`)).toBe(false);
  await expect(reach(`port=${standby.port} sslmode=require`)).rejects.toThrow("does not support SSL");
  await expect(reach("user=plain_only sslmode=require")).rejects.toMatchObject({ code: "28000" });
  await expect(reach(`port=${standby.port} user=nobody`)).rejects.toThrow('role "nobody" does not exist');
});

test("certificates are checked as far as the mode says", async () => {
  const named = "host=db.test hostaddr=127.0.0.1";
  const root = `sslrootcert='${pem.server}'`;
  expect(await isEncrypted(`sslmode=verify-ca ${root}`)).toBe(true);
  expect(await isEncrypted(`sslmode=verify-full ${named} ${root}`)).toBe(true);
  for (const lineBreak of ["", " "])
    expect(await isEncrypted(`sslmode=verify-ca ${root.replaceAll("\n", lineBreak)}`)).toBe(true);
  expect(await isEncrypted(`user=certified sslcert='${pem.client}' sslkey='${pem.clientKey}'`)).toBe(true);

  await expect(reach(`sslmode=verify-full ${root}`)).rejects.toThrow("does not match");
  for (const more of [`sslmode=require sslrootcert='${pem.client}'`, "sslrootcert=system", "sslmode=verify-full"])
    await expect(reach(`${named} ${more}`)).rejects.toThrow(/self.signed/);
  await expect(reach(`sslcert='${pem.client}' sslkey='${pem.serverKey}'`)).rejects.toThrow("cannot be used");
});

test("channel binding, once required, is never done without", async () => {
  expect(await isEncrypted("channel_binding=require")).toBe(true);
  for (const more of ["sslmode=disable", "user=clear", "user=tls_only"])
    await expect(reach(`channel_binding=require ${more}`)).rejects.toThrow("requires channel binding");
});

test("of several hosts, the first of the wanted kind is used", async () => {
  const dead = await freePort();
  const portOf = async (ports: number[], kind: string) =>
    (await reach(`host=${ports.map(() => "127.0.0.1").join()} port=${ports.join()} target_session_attrs=${kind}`, true))
      .port;
  expect(await portOf([dead, standby.port, secure.port], "any")).toBe(standby.port);
  for (const kind of ["primary", "read-write"])
    expect(await portOf([standby.port, secure.port], kind)).toBe(secure.port);
  for (const kind of ["standby", "read-only", "prefer-standby"])
    expect(await portOf([secure.port, standby.port], kind)).toBe(standby.port);
  expect(await portOf([dead, secure.port], "prefer-standby")).toBe(secure.port);
  await expect(portOf([dead, secure.port], "standby")).rejects.toThrow(/ECONNREFUSED.*does not match/);
  await expect(
    reach(`host=127.0.0.1,127.0.0.1 port=${secure.port},${standby.port} password=wrong`),
  ).rejects.toMatchObject({
    code: "28P01",
  });
});

test("a host that says nothing is given up on", async () => {
  const silent = createServer((socket) => socket.resume());
  await new Promise<void>((resolve) => silent.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void silent.close());
  const { port } = silent.address() as AddressInfo;
  await expect(reach(`port=${port} connect_timeout=1`)).rejects.toThrow("did not answer within 1 s");
});

test("the environment adds nothing", async () => {
  const passwordFile = path.join(secure.directory, "pgpass");
  await writeFile(passwordFile, `*:*:*:*:${PASSWORD}`, { mode: 0o600 });
  vi.stubEnv("PGPASSFILE", passwordFile);
  await expect(reach("password=''")).rejects.toThrow("has none");
  vi.stubEnv("PGPASSWORD", PASSWORD);
  await expect(reach("password=''")).rejects.toThrow("has none");

  vi.stubEnv("PGOPTIONS", "-c work_mem=77kB");
  vi.stubEnv("PGSSLMODE", "disable");
  vi.stubEnv("PGREPLICATION", "database");
  const workMemory = async (more: string) =>
    (await (await reach(more)).query("SELECT current_setting($1) AS value", ["work_mem"])).rows[0].value;
  expect(await workMemory("")).toBe("4MB");
  expect(await workMemory("options='-c work_mem=99kB'")).toBe("99kB");
  expect(await isEncrypted("")).toBe(true);
});

describe("as a request gives it", () => {
  const login = () => ({
    host: "127.0.0.1",
    port: secure.port,
    database: "postgres",
    user: "shop",
    password: PASSWORD,
  });
  const inspect = (url: unknown) => inspectConnection(null as never, { url });

  test("separate fields and pasted certificates connect", async () => {
    expect(await inspect(login())).toMatchObject({ role: "shop", tls: true });
    const bundle = `# Every region\r\n${pem.client!.repeat(200)}${pem.server}`.replaceAll("\n", "\r\n");
    const pasted = { sslrootcert: bundle, sslcert: pem.client!.replaceAll("\n", "\\n"), sslkey: pem.clientKey };
    const url = `psql '${secure.url("postgres", "certified")}?sslmode=verify-ca'`;
    expect(await inspect({ url, ...pasted })).toMatchObject({ role: "certified", tls: true });

    const locked = { format: "pem", type: "pkcs8", cipher: "aes-128-cbc", passphrase: " two words " } as const;
    const sslkey = createPrivateKey(pem.clientKey!).export(locked);
    expect(await inspect({ url, ...pasted, sslkey, sslpassword: locked.passphrase })).toMatchObject({ tls: true });
    await expect(inspect({ url, ...pasted, sslkey })).rejects.toMatchObject({
      problem: { code: "invalid_connection_string", hint: expect.stringContaining("sslpassword") },
    });
  });

  test.each<[string, string, () => object]>([
    ["wrong_password", "password authentication failed", () => ({ password: "wrong" })],
    ["wrong_password", "has none", () => ({ password: "" })],
    ["unknown_database", '"nowhere" does not exist', () => ({ database: "nowhere" })],
    ["login_refused", "no pg_hba.conf entry", () => ({ user: "nobody" })],
    ["login_refused", "valid client certificate", () => ({ user: "certified" })],
    ["invalid_connection_string", "the parameter pgbouncer", () => ({ pgbouncer: true })],
    ["invalid_connection_string", "names a file", () => ({ sslrootcert: path.join(secure.directory, "server.crt") })],
    ["tls_unavailable", "does not support SSL", () => ({ port: standby.port, sslmode: "require" })],
    ["certificate_rejected", "signed", () => ({ sslmode: "verify-ca", sslrootcert: pem.client })],
    ["certificate_rejected", "does not match", () => ({ sslmode: "verify-full", sslrootcert: pem.server })],
    ["certificate_rejected", "unknown ca", () => ({ sslmode: "require", sslcert: pem.server, sslkey: pem.serverKey })],
  ])("%s: %s", async (code, cause, change) => {
    await expect(inspect({ ...login(), ...change() })).rejects.toMatchObject({
      status: 422,
      problem: { code, message: expect.stringContaining(cause) },
    });
  });

  test("unknown_host names the host", async () => {
    // No resolver is asked.
    const lookup = vi.spyOn(dns, "lookup").mockImplementation(((host: string, _: unknown, answer: any) => {
      const error = new Error(`getaddrinfo ENOTFOUND ${host}`);
      process.nextTick(answer, Object.assign(error, { code: "ENOTFOUND", syscall: "getaddrinfo" }));
    }) as any);
    onTestFinished(() => {
      lookup.mockRestore();
    });
    const host = "x".repeat(64);
    await expect(inspect({ ...login(), host })).rejects.toMatchObject({
      problem: { code: "unknown_host", message: expect.stringContaining(host) },
    });
    expect(lookup).toHaveBeenCalledOnce();
  });
});
