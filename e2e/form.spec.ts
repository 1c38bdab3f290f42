import { startPostgres } from "../test/support/postgres";
import { OWNER } from "./support/databases";
import { expect, test } from "./support/fixtures";
import { button, enterConnection, section, tableRow } from "./support/pages";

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
  await page.goto("/new");

  const upstream = await enterConnection(page, "Upstream", upstreamServer.url("absent", OWNER));
  await expect(upstream.getByRole("alert")).toContainText("absent");
  await enterConnection(page, "Upstream", ` ${databases.upstreamUrl} `);
  await enterConnection(page, "Destination", databases.destinationUrl);

  await page.getByRole("radio", { name: "Single tables" }).click();
  await page.getByRole("searchbox", { name: "Search tables" }).fill("sales");
  await expect(page.getByRole("checkbox", { name: "public.plain" })).toBeHidden();
  await page.getByRole("checkbox", { name: table }).check();

  const name = page.getByRole("textbox", { name: "Name" });
  await name.fill("My Shop");
  await expect(name).toHaveAccessibleDescription(/^Use 1 to 63 lower-case/);
  await name.fill(databases.name);

  const preflight = section(page, "Preflight");
  await expect(preflight).toContainText(/Fix \d errors?/);
  await expect(button(page, "Create source")).toBeDisabled();
  for (const copy of await preflight.getByRole("button", { name: /^Cop/ }).all()) {
    await copy.click();
    await expect(copy).toHaveText("Copied");
    await upstreamServer.psql(databases.name, await page.evaluate(() => navigator.clipboard.readText()));
  }
  await button(page, "Check again").click();
  await button(page, "Create source").click();

  await expect(tableRow(page, table)).toContainText("Streaming");
  await expect(tableRow(page, "public.plain")).toBeHidden();
  await expect(section(page, "Offsets").getByRole("listitem").filter({ hasText: table })).toBeVisible();
  expect(await databases.differencesOnceCaughtUp([table])).toEqual([]);
});

test("for a standby the form asks for its primary, and replicates a schema from it", async ({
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
    await page.goto("/new");
    const upstream = await enterConnection(page, "Upstream", standby.url(databases.name, OWNER));
    await expect(upstream.getByRole("status")).toContainText("Standby");
    await enterConnection(page, "Primary of the standby", databases.upstreamUrl);
    await enterConnection(page, "Destination", databases.destinationUrl);
    await page.getByRole("radio", { name: "Schemas" }).click();
    await page.getByRole("checkbox", { name: "sales" }).check();
    await button(page, "Create source").click();

    await expect(tableRow(page, "sales.orders")).toContainText("Streaming");
    await expect(tableRow(page, "public.plain")).toBeHidden();
    await expect(section(page, "Overview")).toContainText("Standby");
  } finally {
    await standby.destroy();
  }

  await test.step("with its upstream gone, it is deleted only by force, and what is left is named", async () => {
    await button(page, "Delete").click();
    await button(page, "Delete source").click();
    await page.getByRole("checkbox", { name: "Delete it anyway" }).check();
    await button(page, "Delete source").click();
    await expect(page.getByRole("status").filter({ hasText: "left for you to remove" })).toContainText("slot");
  });
});
