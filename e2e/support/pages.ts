import type { Locator, Page } from "@playwright/test";
import { parseLsn } from "../../lib/domain/lsn";
import { expect } from "./fixtures";

/** For a page whose controls are in the server's HTML: what is typed or pressed before it is hydrated is lost. */
export async function visit(page: Page, address: string) {
  await page.goto(address);
  // Next.js adds this in an effect of the whole tree.
  await page.locator("next-route-announcer").waitFor({ state: "attached" });
}

export function section(page: Page, name: string) {
  return page.getByRole("region", { name, exact: true });
}

export function button(scope: Pick<Page, "getByRole">, name: string) {
  return scope.getByRole("button", { name, exact: true });
}

export function tableRow(page: Page, table: string) {
  return page.getByRole("row").filter({ has: page.getByText(table, { exact: true }) });
}

export async function offsetOf(page: Page, table: string) {
  return parseLsn(
    await tableRow(page, table)
      .getByText(/^[0-9A-F]+\/[0-9A-F]+$/)
      .innerText(),
  );
}

export async function expectOffsetToRise(page: Page, table: string) {
  const before = await offsetOf(page, table);
  await expect.poll(() => offsetOf(page, table)).toBeGreaterThan(before);
}

/** A line of the offsets chart. */
export function chartLine(page: Page, name: string) {
  return section(page, "Offsets").locator(`path[name="${name}"]`);
}

/** A mark of the offsets chart. Events that are close share one, so their number depends on the machine's speed. */
export function chartMark(page: Page, name: string) {
  return section(page, "Offsets").locator(`line[name="${name}"]`).first();
}

/** Oldest first. Read from an attribute in one step, since each drawing replaces the element. */
export async function pointsOf(page: Page, name: string) {
  const outline = (await chartLine(page, name).getAttribute("d")) ?? "";
  return Array.from(outline.matchAll(/([\d.]+),([\d.]+)/g), ([, x, y]) => ({ x: Number(x), y: Number(y) }));
}

/** How far from the top each point of a line is drawn. */
export async function depthsOf(page: Page, name: string) {
  return (await pointsOf(page, name)).map(({ y }) => y);
}

export async function enterConnection(page: Page, label: string, url: string) {
  const field = page.getByRole("textbox", { name: label, exact: true });
  await field.fill(url);
  await field.press("Enter");
  return page.getByRole("group", { name: `${label} connection` });
}

/** Waits for the new page, since the old one has the same header and problems. */
export async function openTab(page: Page, name: string) {
  const tab = page.getByRole("navigation", { name: "Pages of this source" }).getByRole("link", { name });
  await tab.click();
  await expect(tab).toHaveAttribute("aria-current", "page");
}

/** Goes to a step of the creation form. */
export async function openStep(page: Page, name: string) {
  await button(page.getByRole("list", { name: "Steps" }), name).click();
}

/** Presses twice before the page is drawn again, as neither a mouse's double click nor a busy button would catch. */
export async function pressTwice(target: Locator) {
  await expect(target).toBeEnabled();
  await target.evaluate((element: HTMLElement) => {
    element.click();
    element.click();
  });
}
