/**
 * Each view is checked dark and narrow, and light and wide. With TIDEMARK_SCREENSHOTS=1 all four looks are, and
 * test-results gets a screenshot of each.
 */
import AxeBuilder from "@axe-core/playwright";
import type { Page } from "@playwright/test";
import { expect, test } from "./support/fixtures";
import { button, depthsOf, enterConnection, section, tableRow } from "./support/pages";

const TAKES_SCREENSHOTS = Boolean(process.env.TIDEMARK_SCREENSHOTS);

const LOOKS = [
  { colorScheme: "light", width: 390 },
  { colorScheme: "dark", width: 1360 },
  { colorScheme: "dark", width: 390 },
  { colorScheme: "light", width: 1360 },
] as const;

async function inspect(page: Page, view: string, { isOverlay = false } = {}) {
  for (const { colorScheme, width } of TAKES_SCREENSHOTS ? LOOKS : LOOKS.slice(2)) {
    const look = `${view}-${colorScheme}-${width}`;
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth), `${look} fits`).toBe(width);
    // The pages have no frames, and so need not pay for the second tab in which axe merges the frames' results.
    const axe = new AxeBuilder({ page }).setLegacyMode().options({ resultTypes: ["violations"] });
    const { violations } = await (isOverlay ? axe.include("[role=dialog], [role=alertdialog]") : axe).analyze();
    expect
      .soft(
        violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
        look,
      )
      .toEqual([]);
    if (TAKES_SCREENSHOTS) await page.screenshot({ path: test.info().outputPath(`${look}.png`), fullPage: !isOverlay });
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
  await databases.stopTraffic();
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
});
