import { expect, test } from "./support/fixtures";
import { inspect } from "./support/looks";
import { button, depthsOf, section, tableRow, visit } from "./support/pages";

test("the pages before a source exists", async ({ page }) => {
  await expect(page.getByText("No sources yet")).toBeVisible();
  await inspect(page, "no-sources");

  await page.goto("/sources/absent");
  await expect(page.getByRole("heading", { name: "No source is named “absent”" })).toBeVisible();
  await inspect(page, "no-such-source");

  await visit(page, "/sign-in");
  await expect(page.getByRole("heading", { name: "Sign in" })).toBeVisible();
  await inspect(page, "sign-in");
});

test("a source in trouble, and its dialogs", async ({ page, databases }) => {
  await databases.upstream(
    "CREATE TABLE sizes (id int PRIMARY KEY); INSERT INTO sizes VALUES (1); CREATE TABLE spare ()",
  );
  await databases.startPgbench(["--foreign-keys"]);
  await databases.createSource({
    tables: ["sizes", "pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history"],
    keyless_tables: "append_only",
  });
  await databases.destination("DELETE FROM sizes");
  await databases.upstream("DELETE FROM sizes");
  await databases.holdInDestination("LOCK pgbench_tellers");
  await expect(page.getByText("is not taking changes")).toBeVisible();
  await inspect(page, "sources");

  await page.getByRole("link", { name: databases.name }).click();
  await expect(tableRow(page, "public.sizes")).toContainText("Drift: 1 change");
  await expect.poll(async () => (await depthsOf(page, "Source")).length).toBeGreaterThan(3);
  await databases.stopTraffic();
  await inspect(page, "source");

  const listed = page.getByRole("rowheader");
  await expect(listed).toContainText(["pgbench_tellers", "sizes", "accounts", "branches", "history"]);
  await button(page, "Table").press("Enter");
  await expect(listed).toContainText(["accounts", "branches", "history", "pgbench_tellers", "sizes"]);
  await button(page, "Drift").press("Enter");
  await expect(listed.first()).toHaveText("public.sizes");
  await page.getByRole("radio", { name: "In trouble" }).click();
  await expect(listed).toHaveText(["public.sizes", "public.pgbench_tellers"]);
  await page.getByRole("radio", { name: "All" }).click();
  await page.getByRole("checkbox", { name: "Select public.sizes" }).press("Space");

  const overlays = {
    "add-tables": ["Add tables", "public.spare"],
    "remove-table": ["Remove 1 selected", "Its rows stay"],
    delete: ["Delete", "for good"],
    "drawn-tables": ["5 tables drawn", "Held"],
    "append-only": ["Append-only", "REPLICA IDENTITY"],
  } as const;
  const overlay = page.getByRole("dialog").or(page.getByRole("alertdialog"));
  for (const [view, [opener, text]] of Object.entries(overlays)) {
    await button(page, opener).press("Enter");
    await expect(overlay).toContainText(text);
    await inspect(page, view, { isOverlay: true });
    await page.keyboard.press("Escape");
    await expect(button(page, opener)).toBeFocused();
  }

  await button(page, "Refresh public.pgbench_branches").click();
  await button(overlay, "Preview").click();
  await expect(overlay).toContainText("0 to insert");
  await inspect(page, "refresh", { isOverlay: true });
  await page.keyboard.press("Escape");
  await expect(section(page, "Refreshes")).toContainText("Preview of public.pgbench_branches");

  await page.getByRole("link", { name: "public.pgbench_tellers" }).press("Enter");
  // The source's page has the same event and the same line.
  await expect(page.getByRole("heading", { level: 2, name: "public.pgbench_tellers" })).toBeVisible();
  await expect(section(page, "Events")).toContainText("Held");
  await expect.poll(async () => (await depthsOf(page, "public.pgbench_tellers")).length).toBeGreaterThan(3);
  await inspect(page, "table");
});
