import { expect, test } from "./support/fixtures";
import { inspect } from "./support/looks";
import { button, openTab, section, tableRow } from "./support/pages";

test("a held schema change is approved on the page, and locked sequences show their positions", async ({
  page,
  databases,
}) => {
  await databases.upstream(`
    CREATE TABLE orders (id serial PRIMARY KEY); INSERT INTO orders SELECT FROM generate_series(1, 1200);
    CREATE SEQUENCE countdown INCREMENT -1 MINVALUE -99 CYCLE`);
  await databases.createSource({ schema_changes: "hold", sequences: "locked" });
  await page.goto(databases.sourcePath);
  await databases.upstream(`
    BEGIN; ALTER TABLE orders ADD note text DEFAULT 'none'; CREATE INDEX ON orders (note); COMMIT;
    INSERT INTO orders DEFAULT VALUES`);
  await expect(section(page, "Problems")).toContainText(`ALTER TABLE "public"."orders" ADD COLUMN "note" text`);
  await expect(section(page, "Problems")).toContainText(`CREATE INDEX "orders_note_idx"`);
  await button(page, "Approve the change of public.orders").click();
  await expect(section(page, "Events")).toContainText("Followed in place");
  expect(await databases.differencesOnceCaughtUp()).toEqual([]);

  await openTab(page, "Sequences");
  await expect(tableRow(page, "public.orders_id_seq")).toContainText(/1,201.*Locked/);
  await inspect(page, "sequences");
  await databases.destination(await page.getByText("SELECT tidemark.release_sequences").innerText());
  await expect(tableRow(page, "public.orders_id_seq")).toContainText("Gives values");
  await databases.destination("SELECT setval('orders_id_seq', 5000)");
  await expect(tableRow(page, "public.orders_id_seq")).toContainText("5,000Upstream, as last read: 1,201");
  await page.getByRole("searchbox", { name: "Search sequences" }).fill("COUNT");
  await expect(page.getByRole("rowheader")).toHaveText(["public.countdown"]);
});

test("a preview shows the DDL that waits, and the refresh that follows its approval is listed", async ({
  page,
  databases,
}) => {
  await databases.upstream(
    "CREATE TABLE other (); CREATE TABLE orders (id int PRIMARY KEY, total int, note text); INSERT INTO orders VALUES (1, 5, 'x')",
  );
  await databases.createSource({ schema_changes: "hold" });
  expect(await databases.differencesOnceCaughtUp()).toEqual([]);
  await databases.upstream("ALTER TABLE orders DROP note");
  await page.goto(databases.sourcePath);
  await expect(section(page, "Problems")).toContainText("It is made in place");

  const dialog = page.getByRole("dialog");
  await button(page, "Refresh public.orders").first().click();
  await button(dialog, "Preview").click();
  await expect(dialog).toContainText(/A refresh would also run:.*DROP COLUMN "note"/);
  await expect(dialog).not.toContainText("was equal");
  await page.keyboard.press("Escape");

  await databases.upstream("ALTER TABLE orders ALTER total TYPE bigint");
  await expect(section(page, "Problems")).toContainText("It takes a refresh");
  await inspect(page, "approval");
  await button(page, "Pause").click();
  await expect(section(page, "Overview")).toContainText("Stopped");
  await page.getByRole("link", { name: "public.other" }).click();
  await page.waitForResponse(/schema-changes/);
  await page.waitForResponse(/schema-changes/);
  await expect(page.getByText("waits for approval"), "on another table's page").toBeHidden();
  await openTab(page, "Overview");
  await button(page, "Approve the change of public.orders").click();
  await expect(section(page, "Problems")).toContainText("The change is approved");
  await expect(page.getByText("Review the DDL")).toHaveCount(0);
  await button(page, "Delete").click();
  await expect(page.getByRole("alertdialog")).toContainText(/is paused: .*wait for public\.orders will never arrive/s);
  await inspect(page, "delete-paused", { isOverlay: true });
  await page.keyboard.press("Escape");
  await button(page, "Resume").click();
  await expect(section(page, "Refreshes")).toContainText(/started by Tidemark[^]*The refresh also ran:[^]*TYPE bigint/);
  expect(await databases.differencesOnceCaughtUp()).toEqual([]);
});
