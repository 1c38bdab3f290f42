/**
 * Each view is checked dark and narrow, and light and wide. With TIDEMARK_SCREENSHOTS=1, test-results also gets a
 * screenshot of it in both themes at both widths.
 */
import AxeBuilder from "@axe-core/playwright";
import type { Page } from "@playwright/test";
import { expect, test } from "./fixtures";

const TAKES_SCREENSHOTS = Boolean(process.env.TIDEMARK_SCREENSHOTS);

const LOOKS = [
  { colorScheme: "light", width: 390, isChecked: false },
  { colorScheme: "dark", width: 390, isChecked: true },
  { colorScheme: "dark", width: 1360, isChecked: false },
  { colorScheme: "light", width: 1360, isChecked: true },
] as const;

/** A page that takes itself for hidden stops polling. Axe would misjudge elements that are replaced as it runs. */
async function holdStill(page: Page) {
  await page.evaluate(() => {
    Object.defineProperty(document, "visibilityState", { value: "hidden", configurable: true });
  });
  return () => page.evaluate(() => Reflect.deleteProperty(document, "visibilityState"));
}

/** The view fits the screen's width, and axe finds nothing in it. */
export async function inspect(page: Page, view: string, { isOverlay = false } = {}) {
  // After a link, the title may come later than the page.
  await expect(page).toHaveTitle(/\S/);
  await expect(page.getByRole("status").filter({ hasText: /^Loading/ })).toHaveCount(0);
  const release = await holdStill(page);
  for (const { colorScheme, width, isChecked } of LOOKS.filter(({ isChecked }) => isChecked || TAKES_SCREENSHOTS)) {
    const look = `${view}-${colorScheme}-${width}`;
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth), `${look} fits`).toBe(width);
    if (isChecked) {
      // The pages have no frames, and so need not pay for the second tab in which axe merges the frames' results.
      const axe = new AxeBuilder({ page }).setLegacyMode().options({ resultTypes: ["violations"] });
      const { violations } = await (isOverlay ? axe.include("[role=dialog], [role=alertdialog]") : axe).analyze();
      expect
        .soft(
          violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
          look,
        )
        .toEqual([]);
    }
    if (TAKES_SCREENSHOTS) await page.screenshot({ path: test.info().outputPath(`${look}.png`), fullPage: !isOverlay });
  }
  await release();
}
