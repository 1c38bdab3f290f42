import { expect, test } from "./support/fixtures";
import { inspect } from "./support/looks";
import { button, openTab, pressTwice, section } from "./support/pages";

test("a database is verified, repaired and cut over, and a late write raises the alarm", async ({
  page,
  product,
  databases,
}) => {
  await databases.upstream(`
    CREATE TABLE colours (id serial PRIMARY KEY, name text); INSERT INTO colours (name) VALUES ('red'), ('green'), ('blue');
    CREATE TABLE paints (id serial PRIMARY KEY, colour int REFERENCES colours);
    CREATE VIEW names AS SELECT name FROM colours; CREATE SCHEMA old;
    CREATE TABLE old.paints () INHERITS (paints)`);
  await databases.createSource({ tables: { schemas: ["public"] } });
  await databases.destination("DELETE FROM colours WHERE id = 2");
  await page.goto(databases.sourcePath);
  await openTab(page, "Verify and cutover");
  const colours = page.getByRole("group", { name: "public.colours" });
  const cutover = section(page, "Cutover");

  await expect(colours).toContainText("Never verified");
  await button(page, "Pause").click();
  await button(cutover, "Rehearse").click();
  await expect(cutover).toContainText("Resume it first");
  await button(page, "Resume").click();
  await expect(cutover).not.toContainText("Resume it first");
  await pressTwice(button(page, "Verify all tables"));
  await expect(colours).toContainText("3 upstream, 2 in the destination. Last verified");
  await expect(colours).toContainText("Missing: id = 2");
  const { events } = await product.api("GET", `${databases.sourcePath}/events`);
  expect(events.filter(({ code }: any) => code === "verify_requested")).toHaveLength(1);
  await button(cutover, "Rehearse").click();
  await expect(cutover).toContainText("A cutover would be stopped");
  await expect(cutover).toContainText("Blocks until it is mended, or accepted as “Rows of inheriting tables”");
  await cutover.getByRole("checkbox", { name: "Rows of inheriting tables" }).check();
  await expect(cutover).not.toContainText("children_not_chosen");
  await inspect(page, "rehearsed");

  await button(colours, "Refresh public.colours").click();
  await button(page.getByRole("dialog"), "Refresh 1 table").click();
  await expect(page.getByRole("dialog")).toContainText("1 inserted");
  await page.keyboard.press("Escape");
  await expect(colours).toContainText("Refreshed since");

  await button(cutover, "Cut over…").click();
  await expect(page.getByRole("alertdialog")).toContainText("You accept that the destination differs in");
  await button(page.getByRole("alertdialog"), "Cut over").click();
  await expect(cutover).toContainText(/Safe to switch\s*Writes were paused for \d/);
  await expect(page.getByRole("status", { name: "Source status" })).toHaveText("Cut over");
  await expect(colours).toContainText("Equal");
  expect(await databases.destination("SELECT count(*) FROM names")).toBe("3");
  await expect(databases.upstream("DELETE FROM paints")).rejects.toThrow("read-only");
  await expect(button(cutover, "Allow writes again")).toBeVisible();

  await button(page, "Delete").click();
  await expect(page.getByRole("alertdialog")).toContainText("Tidemark has made the upstream read-only");
  await expect(page.getByRole("checkbox", { name: "Allow writes again" })).not.toBeChecked();
  await page.keyboard.press("Escape");

  await button(cutover, "Allow writes again").click();
  await expect(button(cutover, "Allow writes again")).toBeHidden();
  await databases.upstream("INSERT INTO colours (name) VALUES ('late')");
  await expect(page.getByText("The upstream was written to after the cutover")).toBeVisible();
  await inspect(page, "alarm");
});
