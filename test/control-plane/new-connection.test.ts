import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { changePassword } from "../../lib/operations/sources/change-password";
import { createSource } from "../../lib/operations/sources/create-source";
import { getSource } from "../../lib/operations/sources/get-source";
import { recoverSource } from "../../lib/operations/sources/recovery/recover-source";
import { updateSource } from "../../lib/operations/sources/update-source";
import type { Store } from "../../lib/store/store";
import { openWorkerLink } from "../../lib/store/workers/worker-link";
import type { TestPostgres } from "../support/postgres";
import { until } from "../support/until";
import { createPair, problem, refusalOf, reportAt, useStore } from "./control-fixtures";

let server: TestPostgres;
let store: Store;
useStore((made) => ({ server, store } = made));

const ORDERS = "CREATE TABLE orders (id int PRIMARY KEY)";

test("the stored password is tried too, and starts a failed source once the server takes it again", async () => {
  const { name, definition } = await createPair(server, ORDERS);
  const setPassword = (password: string) => server.query("postgres", `ALTER ROLE ${name} PASSWORD '${password}'`);
  await setPassword("old");
  const rules = (await server.psql("postgres", "SHOW hba_file")).trim();
  writeFileSync(rules, `host all ${name} all scram-sha-256\n${readFileSync(rules, "utf8")}`);
  await server.query("postgres", "SELECT pg_reload_conf()");
  const [upstream_url, destination_url] = [definition.upstream_url, definition.destination_url].map((url) => ({
    url,
    password: "old",
  }));
  const { id } = await createSource(store, { name, upstream_url, destination_url });
  const link = openWorkerLink(store, id);
  const enterOld = () => changePassword(store, name, { server: "destination", password: "old" });
  await link.saveReport(reportAt("0/10"));
  expect((await enterOld()).status, "the worker is left alone").toBe("running");

  await setPassword("new");
  await until("the old password is refused", async () => (await refusalOf(enterOld())).code === "wrong_password");
  await link.saveReport({ ...reportAt("0/10"), status: "failed", error: problem("destination_refused") });
  expect(await refusalOf(enterOld())).toMatchObject({ code: "wrong_password" });
  await setPassword("old");
  expect(await enterOld()).toMatchObject({ status: "starting", error: null });
});

test("a new role needs the rights that preflight asks for, and one that stays does not", async () => {
  const { name, definition, upstream, destination } = await createPair(server, ORDERS, ORDERS);
  const {
    upstream: { slot },
  } = await createSource(store, definition);
  const role = `${name}_next`;
  await server.query(
    "postgres",
    `CREATE ROLE ${role} LOGIN REPLICATION; GRANT CREATE ON DATABASE ${upstream}, ${destination} TO ${role}`,
  );
  await server.query(upstream, `CREATE PUBLICATION ${slot}_inserts`);
  const mendAsTold = async (side: string, database: string) => {
    const change = () => updateSource(store, name, { [`${side}_url`]: server.url(database, role) });
    const { code, hint } = await refusalOf(change());
    await server.psql(database, hint.replace(`Run on the ${side}:`, ""));
    return code;
  };

  expect(await mendAsTold("destination", destination)).toBe("destination_privileges");
  expect(await mendAsTold("upstream", upstream)).toBe("table_ownership");
  expect(await mendAsTold("upstream", upstream)).toBe("publication_privilege");
  expect((await getSource(store, name)).definition).toMatchObject({
    upstream: { role: name },
    destination: { role: name },
  });
  const urls = { upstream_url: server.url(upstream, role), destination_url: server.url(destination, role) };
  expect((await updateSource(store, name, urls)).definition).toMatchObject({
    upstream: { role },
    destination: { role },
  });

  await server.query(destination, `REVOKE ${name} FROM ${role}; REVOKE ALL ON orders FROM ${role}`);
  await changePassword(store, name, { server: "destination", password: "rotated" });
});

test("the destination's address is refused as that, and not for what it lacks as an upstream", async () => {
  const { name, definition, destination } = await createPair(server, ORDERS);
  await createSource(store, definition);
  await server.query("postgres", `CREATE ROLE ${name}_plain LOGIN`);
  const upstream_url = server.url(destination, `${name}_plain`).replace("127.0.0.1", "localhost");
  for (const request of [recoverSource, updateSource])
    expect(await refusalOf(request(store, name, { upstream_url }))).toMatchObject({ code: "destination_is_upstream" });
});
