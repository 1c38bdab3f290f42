import { expect, test } from "./support/fixtures";
import { button, enterConnection, expectOffsetToRise, section, tableRow, visit } from "./support/pages";

const COLOURS = `
  CREATE TABLE colours (id int PRIMARY KEY, name text);
  INSERT INTO colours SELECT id, 'colour ' || id FROM generate_series(1, 100) id`;

test("Refresh previews and then repairs a damaged table under traffic", async ({ page, databases }) => {
  await databases.startPgbench(["--foreign-keys"]);
  await databases.createSource();
  await page.goto(databases.sourcePath);
  // pgbench writes every account, but never its filler, and never a row past 100,000.
  await databases.upstream("INSERT INTO pgbench_accounts SELECT aid, 1, 0 FROM generate_series(100001, 100009) aid");
  await databases.caughtUp();
  await databases.destination(`
    DELETE FROM pgbench_accounts WHERE aid IN (100001, 100002, 100003);
    UPDATE pgbench_accounts SET filler = 'damaged' WHERE aid IN (100004, 100005);
    INSERT INTO pgbench_accounts VALUES (-1, 1, 0, 'damaged')`);
  const damagedRows = () => databases.destination("SELECT count(*) FROM pgbench_accounts WHERE filler = 'damaged'");
  const dialog = page.getByRole("dialog");

  await button(page, "Refresh public.pgbench_accounts").click();
  await expect(dialog.getByRole("checkbox", { name: "public.pgbench_branches" })).toBeVisible();
  await button(dialog, "Preview").click();
  await expect(dialog).toContainText("3 to insert, 2 to update, 1 to delete");
  expect(await damagedRows()).toBe("3");

  await dialog.getByRole("checkbox", { name: "public.pgbench_branches" }).check();
  await button(dialog, "Refresh 2 tables").click();
  await expect(dialog).toContainText("public.pgbench_accounts: 3 inserted, 2 updated, 1 deleted");
  expect(await damagedRows()).toBe("0");

  await button(dialog, "Close").click();
  await expect(button(page, "Refresh public.pgbench_accounts")).toBeFocused();
  await expect(section(page, "Refreshes")).toContainText("Rows: 3 inserted, 2 updated, 1 deleted");
  await expectOffsetToRise(page, "public.pgbench_accounts");
  expect(await databases.differencesOnceCaughtUp()).toEqual([]);
});

test("drift is shown with a refresh on offer, and a refresh can be cancelled", async ({ page, databases }) => {
  await databases.upstream(COLOURS);
  await databases.createSource();
  await page.goto(databases.sourcePath);
  await databases.destination("DELETE FROM colours WHERE id IN (1, 2)");
  await databases.upstream("DELETE FROM colours WHERE id = 1");
  const row = tableRow(page, "public.colours");
  const dialog = page.getByRole("dialog");
  await expect(row).toContainText("Drift: 1 change");

  // A refresh cannot write while this is held, so it is still running when Cancel is pressed.
  const unlock = await databases.holdInDestination("LOCK colours IN SHARE MODE");
  await button(section(page, "Problems"), "Refresh it").click();
  await button(dialog, "Refresh 1 table").click();
  await expect(dialog.getByRole("list", { name: "Phases" })).toBeVisible();
  await button(dialog, "Close").click();
  await button(section(page, "Refreshes"), "Cancel").click();
  await expect(section(page, "Refreshes")).toContainText("Cancelled");
  await unlock();
  expect(await databases.destination("SELECT count(*) FROM colours")).toBe("98");

  await page.getByRole("checkbox", { name: "Select all tables shown" }).check();
  await button(page, "Refresh 1 selected").click();
  await button(dialog, "Refresh 1 table").click();
  await expect(dialog).toContainText("1 inserted, 0 updated, 0 deleted");
  await button(dialog, "Close").click();
  await expect(row).not.toContainText("Drift: ");
  expect(await databases.differencesOnceCaughtUp()).toEqual([]);
});

test("a table is added and removed while another streams", async ({ page, databases }) => {
  await databases.upstream(COLOURS);
  await databases.startPgbench();
  await databases.createSource({ tables: ["public.pgbench_tellers"] });
  await page.goto(databases.sourcePath);

  await button(page, "Add tables").click();
  await page.getByRole("dialog").getByRole("checkbox", { name: "public.colours" }).check();
  await expect(page.getByRole("dialog")).not.toContainText("pgbench_tellers");
  await button(page, "Add 1 table").click();
  await expect(tableRow(page, "public.colours")).toContainText(/Streaming.*100 rows/);

  await page.getByRole("checkbox", { name: "Select public.colours" }).check();
  await button(page, "Remove 1 selected").click();
  await button(page.getByRole("alertdialog"), "Remove 1 table").click();
  await expect(page.getByRole("alertdialog")).toBeHidden();
  await expect(tableRow(page, "public.colours")).toBeHidden();
  await databases.upstream("DELETE FROM colours");
  await expectOffsetToRise(page, "public.pgbench_tellers");
  expect(await databases.differencesOnceCaughtUp(["public.pgbench_tellers"])).toEqual([]);
  expect(await databases.destination("SELECT count(*) FROM colours")).toBe("100");

  await button(page, "Add tables").click();
  await page.getByRole("dialog").getByRole("checkbox", { name: "public.colours" }).check();
  await page.getByRole("radio", { name: /^Keep/ }).click();
  await button(page, "Add 1 table").click();
  await expect(tableRow(page, "public.colours")).toContainText("Rows kept, none copied");
});

test("of thousands of tables only those in view are rendered, and any can be found", async ({
  page,
  databases,
  product,
}) => {
  await databases.upstream("SELECT format('CREATE TABLE t%s ()', n) FROM generate_series(1000, 3999) n \\gexec");
  await visit(page, "/new");
  await enterConnection(page, "Upstream", databases.upstreamUrl);
  await enterConnection(page, "Destination", databases.destinationUrl);
  await button(page, "Continue").click();
  await page.getByRole("radio", { name: "Single tables" }).click();
  await page.getByRole("checkbox", { name: "public.t1000" }).hover();
  expect(await page.getByRole("checkbox").count()).toBeLessThan(40);
  await page.mouse.wheel(0, 1_000_000);
  await expect(page.getByRole("checkbox", { name: "public.t3999" })).toBeVisible();
  await page.getByRole("searchbox").fill("T25");
  await page.getByRole("checkbox", { name: "Select all tables shown" }).check();
  await expect(section(page, "Choose tables")).toContainText("100 of 3,000");

  // Paused before its copies start, the source lists every table as pending.
  await product.api("POST", "/sources", {
    name: databases.name,
    upstream_url: databases.upstreamUrl,
    destination_url: databases.destinationUrl,
  });
  await product.api("POST", `${databases.sourcePath}/pause`);
  await page.goto(databases.sourcePath);
  await tableRow(page, "public.t1000").hover();
  expect(await page.getByRole("row").count()).toBeLessThan(40);
  await page.mouse.wheel(0, 1_000_000);
  await expect(tableRow(page, "public.t3999")).toBeVisible();
  await page.getByRole("searchbox").fill("T25");
  await page.getByRole("checkbox", { name: "Select all tables shown" }).check();
  await expect(button(page, "Refresh 100 selected")).toBeVisible();
  const firstTable = page.getByRole("rowheader").first();
  await page.getByRole("searchbox").fill("T259");
  await button(page, "Table").click();
  await expect(firstTable).toContainText("public.t2590");
  await button(page, "Table").click();
  await expect(firstTable).toContainText("public.t2599");
});
