/** Each view in both themes and at both widths. Its screenshots are left in test-results, to be looked at. */
import AxeBuilder from "@axe-core/playwright";
import type { Page } from "@playwright/test";
import { expect, test } from "./support/fixtures";
import { button, depthsOf, enterConnection, section, tableRow } from "./support/pages";

const LOOKS = [
  { colorScheme: "dark", width: 390 },
  { colorScheme: "light", width: 390 },
  { colorScheme: "dark", width: 1360 },
  { colorScheme: "light", width: 1360 },
] as const;

async function inspect(page: Page, view: string, { fullPage = true } = {}) {
  for (const { colorScheme, width } of LOOKS) {
    const look = `${view}-${colorScheme}-${width}`;
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth), `${look} fits`).toBe(width);
    const { violations } = await new AxeBuilder({ page }).analyze();
    expect
      .soft(
        violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
        look,
      )
      .toEqual([]);
    await page.screenshot({ path: test.info().outputPath(`${look}.png`), fullPage });
  }
}

test("the pages before a source exists", async ({ page, databases }) => {
  await expect(page.getByText("No sources yet")).toBeVisible();
  await inspect(page, "no-sources");

  await databases.startPgbench();
  await databases.destination("CREATE TABLE pgbench_branches AS SELECT 1 AS bid");
  await page.goto("/new");
  await enterConnection(page, "Upstream", databases.upstreamUrl);
  await enterConnection(page, "Destination", databases.destinationUrl);
  await page.getByRole("radio", { name: "Single tables" }).click();
  await page.getByRole("checkbox", { name: "Select all tables shown" }).check();
  await page.getByRole("button", { name: "checks passed" }).click();
  await inspect(page, "form");

  await page.goto("/sources/absent");
  await expect(page.getByRole("heading", { name: "No source is named “absent”" })).toBeVisible();
  await inspect(page, "no-such-source");

  await button(page, "Sign out").click();
  await expect(page.getByRole("heading", { name: "Sign in" })).toBeVisible();
  await inspect(page, "sign-in");
});

test("a source in trouble, and its dialogs", async ({ page, databases }) => {
  test.slow();
  await databases.upstream(
    "CREATE TABLE sizes (id int PRIMARY KEY); INSERT INTO sizes VALUES (1); CREATE TABLE spare ()",
  );
  await databases.startPgbench(["--foreign-keys"]);
  await databases.createSource({
    tables: ["sizes", "pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history"],
  });
  await databases.destination("DELETE FROM sizes");
  await databases.upstream("DELETE FROM sizes");
  await databases.holdInDestination("LOCK pgbench_tellers");
  await expect(page.getByText("is not taking changes")).toBeVisible();
  await inspect(page, "sources");

  await page.getByRole("link", { name: databases.name }).click();
  await expect(tableRow(page, "public.sizes")).toContainText("Drift");
  await expect.poll(async () => (await depthsOf(page, "Source")).length).toBeGreaterThan(3);
  await inspect(page, "source");

  const overlays = {
    "add-tables": ["Add tables", "public.spare"],
    "remove-table": ["Remove public.sizes", "Its rows stay"],
    delete: ["Delete", "for good"],
    "drawn-tables": ["5 tables drawn", "Held"],
    "append-only": ["Append-only", "REPLICA IDENTITY"],
  } as const;
  const overlay = page.getByRole("dialog").or(page.getByRole("alertdialog"));
  for (const [view, [opener, text]] of Object.entries(overlays)) {
    await button(page, opener).press("Enter");
    await expect(overlay).toContainText(text);
    await inspect(page, view, { fullPage: false });
    await page.keyboard.press("Escape");
    await expect(button(page, opener)).toBeFocused();
  }

  await button(page, "Refresh public.pgbench_branches").click();
  await button(overlay, "Preview").click();
  await expect(overlay).toContainText("0 to insert");
  await inspect(page, "refresh", { fullPage: false });
  await page.keyboard.press("Escape");
  await expect(section(page, "Refreshes")).toContainText("Preview of public.pgbench_branches");
});
