import { createRolesSql, PROVIDER_ROLES } from "../test/hosted/stand-ins";
import { makeCertificate } from "../test/support/certificate";
import { startPostgres } from "../test/support/postgres";
import { OWNER } from "./support/databases";
import { expect, test } from "./support/fixtures";
import { inspect } from "./support/looks";
import { button, enterConnection, openStep, pressTwice, section, tableRow, visit } from "./support/pages";

test("the form names what is wrong, and the SQL that it offers mends it", async ({
  page,
  databases,
  upstreamServer,
}) => {
  const table = `"Sales"."<b>a.b</b>, c"`;
  await databases.upstream(`CREATE SCHEMA "Sales"; CREATE TABLE plain (id int PRIMARY KEY)`);
  await upstreamServer.query(
    databases.name,
    `CREATE TABLE ${table} (id int PRIMARY KEY); INSERT INTO ${table} VALUES (1)`,
  );
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await visit(page, "/new");

  const upstream = await enterConnection(page, "Upstream", upstreamServer.url("absent", OWNER));
  await expect(upstream.getByRole("alert")).toContainText("absent");
  await enterConnection(page, "Upstream", ` ${databases.upstreamUrl} `);
  await expect(upstream.getByRole("status")).toContainText("Primary");
  await expect(button(page, "Continue")).toBeDisabled();
  const destination = page.getByRole("group", { name: "Destination connection" });
  const { hostname, port } = new URL(databases.destinationUrl);
  await destination.getByRole("radio", { name: "Separate fields" }).click();
  for (const [label, value] of Object.entries({ Host: hostname, Port: port, Database: databases.name, Role: OWNER }))
    await destination.getByLabel(label, { exact: true }).fill(value);
  await button(destination, "TLS and certificates").click();
  await destination.getByRole("radio", { name: "require" }).click();
  await button(destination, "Connect").click();
  await expect(destination.getByRole("alert")).toContainText(/TLS|SSL/);
  await inspect(page, "connect");
  await destination.getByRole("radio", { name: "Default" }).click();
  await button(destination, "Connect").click();
  await button(page, "Continue").click();

  await page.getByRole("radio", { name: "Single tables" }).click();
  await page.getByRole("searchbox", { name: "Search tables" }).fill("sales");
  await expect(page.getByRole("checkbox", { name: "public.plain" })).toBeHidden();
  await page.getByRole("checkbox", { name: table }).check();
  await inspect(page, "choose-tables");
  await button(page, "Continue").click();

  const name = page.getByRole("textbox", { name: "Name" });
  await name.fill("My Shop");
  await expect(name).toHaveAccessibleDescription(/^Use 1 to 63 lower-case/);
  await name.fill(databases.name);
  await button(page, "Continue").click();

  const preflight = section(page, "Preflight");
  await expect(page.getByText(/^Fix \d errors?/)).toBeVisible();
  await expect(button(page, "Create source")).toBeDisabled();
  await expect(section(page, "What is left behind")).toContainText("Not chosen: public.plain.");
  await page.getByRole("button", { name: "The DDL" }).click();
  await expect(page.getByRole("group", { name: "DDL" })).toContainText(`CREATE TABLE ${table}`);
  await button(page, "One script with every fix, for your DBA").click();
  await inspect(page, "review");
  await button(preflight, "Copy").last().click();
  await expect(button(preflight, "Copied")).toBeVisible();
  await upstreamServer.psql("postgres", await page.evaluate(() => navigator.clipboard.readText()));
  await button(page, "Check again").click();
  await expect(page.getByText(/^Ready\./)).toBeVisible();

  await test.step("the browser's Back goes back a step, and even leaving the form loses nothing", async () => {
    await page.goBack();
    await expect(name).toHaveValue(databases.name);
    await page.getByLabel("Your own publication").fill("absent");
    await page.goForward();
    await expect(section(page, "What is copied")).toContainText("No table, as things stand");
    await page.goBack();
    await page.getByLabel("Your own publication").clear();
    await page.goForward();
    await page.getByRole("link", { name: "Sources" }).click();
    await expect(page).toHaveURL("/");
    await page.goBack();
    await expect(page.getByText(/^Ready\./)).toBeVisible();
  });

  await test.step("a refusal shows beside the button, and takes back the word Ready", async () => {
    await upstreamServer.query("postgres", `ALTER ROLE ${OWNER} NOREPLICATION`);
    try {
      await button(page, "Create source").click();
      await expect(page.getByRole("alert").filter({ hasText: "may not open replication" })).toBeInViewport();
      await expect(page.getByText(/^Fix 1 error/)).toBeInViewport();
      await inspect(page, "refused");
    } finally {
      await upstreamServer.query("postgres", `ALTER ROLE ${OWNER} REPLICATION`);
    }
  });

  await button(page, "Check again").click();
  await pressTwice(button(page, "Create source"));

  await expect(tableRow(page, table)).toContainText("Streaming");
  await expect(tableRow(page, "public.plain")).toBeHidden();
  await expect(section(page, "Offsets").getByRole("listitem").filter({ hasText: table })).toBeVisible();
  expect(await databases.differencesOnceCaughtUp([table])).toEqual([]);

  await page.getByRole("link", { name: table }).click();
  await button(page, "Verify this table").click();
  await expect(section(page, "Verify")).toContainText(/Equal\s*Rows: 1\./);
});

test("the form names a hosted service, and excludes its schemas at a press", async ({
  page,
  databases,
  upstreamServer,
}) => {
  await databases.upstream("CREATE TABLE plain (id int PRIMARY KEY)");
  await upstreamServer.query(
    databases.name,
    `${createRolesSql("supabase")} CREATE SCHEMA auth AUTHORIZATION supabase_auth_admin CREATE TABLE users (id int)`,
  );
  try {
    await visit(page, "/new");
    const upstream = await enterConnection(page, "Upstream", databases.upstreamUrl);
    await expect(upstream.getByRole("status")).toContainText("Supabase");
    await button(upstream, "Password from a file").click();
    await enterConnection(page, "Destination", databases.destinationUrl);
    await inspect(page, "connect-hosted");
    for (let step = 0; step < 3; step++) await button(page, "Continue").click();
    await expect(section(page, "Preflight")).toContainText("Supabase keeps tables of its own in auth.*");
    await inspect(page, "review-hosted");
    await button(page, "Exclude 1 schema").click();
    await expect(button(page, "Create source")).toBeEnabled();
  } finally {
    await upstreamServer.query(databases.name, `DROP SCHEMA auth CASCADE; DROP ROLE ${PROVIDER_ROLES.supabase.join()}`);
  }
});

test("for a standby the form takes a certificate, asks for its primary, and replicates a schema from it", async ({
  page,
  databases,
  upstreamServer,
}) => {
  await databases.upstream(`
    CREATE SCHEMA sales; CREATE TABLE sales.orders (id int PRIMARY KEY); INSERT INTO sales.orders VALUES (1);
    CREATE TABLE plain (id int PRIMARY KEY)`);
  await upstreamServer.query(databases.name, `GRANT EXECUTE ON FUNCTION pg_log_standby_snapshot() TO ${OWNER}`);
  const standby = await startPostgres({ standbyOf: upstreamServer, settings: { hot_standby_feedback: "on" } });
  try {
    const { certificate } = await makeCertificate(standby, "server", "localhost");
    await standby.psql("postgres", "ALTER SYSTEM SET ssl = on; SELECT pg_reload_conf()");
    await expect.poll(() => standby.psql("postgres", "SHOW ssl")).toBe("on\n");
    await visit(page, "/new");
    const address = `postgres://${OWNER}@localhost:${standby.port}/${databases.name}?sslmode=verify-full`;
    const upstream = await enterConnection(page, "Upstream", address);
    await expect(upstream.getByRole("alert")).toContainText(/self.signed/);
    await button(upstream, "TLS and certificates").click();
    await upstream.getByLabel("sslrootcert").fill(certificate);
    await button(upstream, "Connect").click();
    await expect(upstream.getByRole("status")).toContainText(/Standby\s*TLS/);
    await enterConnection(page, "Primary of the standby", databases.upstreamUrl);
    await enterConnection(page, "Destination", databases.destinationUrl);
    await button(page, "Continue").click();
    await page.getByRole("radio", { name: "Schemas" }).click();
    await page.getByRole("checkbox", { name: "sales" }).check();
    await button(page, "Continue").click();
    await page.getByRole("radio", { name: /^Ephemeral/ }).click();
    await databases.destination(
      "CREATE SCHEMA sales; CREATE TABLE sales.orders (id int PRIMARY KEY); INSERT INTO sales.orders VALUES (7)",
    );
    await page.getByRole("radio", { name: /^Merge/ }).click();
    await openStep(page, "Review");
    await expect(section(page, "Preflight")).toContainText(/rows will be deleted .* in sales\.orders/);
    await expect(page.getByText(/^Ready\..* deletes the rows/)).toBeVisible();
    await button(page, "Create source").click();

    await expect(tableRow(page, "sales.orders")).toContainText("Streaming");
    await expect(tableRow(page, "public.plain")).toBeHidden();
    await expect(section(page, "Overview")).toContainText("Standby");
    await expect(section(page, "Details")).toContainText("Horizon guardEphemeral");
  } finally {
    await standby.destroy();
  }
  await expect(section(page, "Overview")).toContainText("Not current: the source has stalled");
  await inspect(page, "stalled");

  await test.step("with its upstream gone, it is deleted only by force, and what is left is named", async () => {
    await button(page, "Delete").click();
    await button(page, "Delete source").click();
    await page.getByRole("checkbox", { name: "Delete it anyway" }).check();
    await button(page, "Delete source").click();
    await expect(page).toHaveURL("/");
    await page.reload();
    const slot = page.getByRole("listitem").filter({ hasText: `${databases.name} has left a slot` });
    await expect(slot).toContainText(/Whether it is still there is not known.*pg_drop_replication_slot/);
    await inspect(page, "leftovers");
    await button(slot, "Dismiss").click();
    await expect(slot).toBeHidden();
  });
});
