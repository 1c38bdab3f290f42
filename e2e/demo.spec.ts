import { startProduct } from "../test/support/product";
import { expect, test } from "./support/fixtures";
import { button, chartMark, depthsOf, expectOffsetToRise, offsetOf, openTab, section, tableRow } from "./support/pages";

test.use({ signedIn: false });

test("each of the demo's buttons makes trouble that the page explains and mends", async ({ page }) => {
  const demo = await startProduct({ command: "demo" });
  const [overview, problems, dialog] = [section(page, "Overview"), section(page, "Problems"), page.getByRole("dialog")];
  const [held, other] = ["public.orders", "public.carts"];
  try {
    await page.goto(`${demo.url}/sign-in#token=${demo.token}`);
    await expect(page.getByText("The copy is current.")).toHaveCount(2, { timeout: 240_000 });

    await test.step("a locked table is held, and its line stands still while the others rise", async () => {
      await button(page, "Lock a table").click();
      await expect(problems).toContainText(`${held} is not taking changes. Another session holds a lock`);
      await expect(page.getByRole("rowheader").first(), "trouble comes first").toHaveText(held);
      const recentHeights = async (table: string) => new Set((await depthsOf(page, table)).slice(-3)).size;
      await expect.poll(async () => [await recentHeights(held), await recentHeights(other)]).toEqual([1, 3]);
      const heldAt = await offsetOf(page, held);
      await button(page, "Unlock the table").click();
      await expect(tableRow(page, held)).toContainText("Streaming");
      expect(await offsetOf(page, held)).toBeGreaterThan(heldAt);
    });

    await test.step("a schema change is followed and marked", async () => {
      await button(page, "Change a schema").click();
      await expect(section(page, "Events")).toContainText("points_1");
      await expect(chartMark(page, "Schema change")).toBeAttached();
    });

    await test.step("damage shows as drift, and the notice's button repairs it", async () => {
      await button(page, "Damage a table").click();
      await expect(problems).toContainText("public.products is out of step");
      await button(problems, "Refresh it").click();
      await button(dialog, "Refresh 1 table").click();
      await expect(dialog).toContainText("1 deleted");
      await button(dialog, "Close").click();
      await expect(chartMark(page, "Refresh")).toBeAttached();
      await expect(overview).toContainText("The copy is current.");
    });

    await test.step("the shop's traffic and the buttons follow a move, and going back", async () => {
      const [story, question] = [section(page, "The move"), page.getByRole("alertdialog")];
      for (const [verb, side, source, column] of [
        ["Cut over", "new", "shop_back", "points_2"],
        ["Go back", "old", "shop_2", "points_3"],
      ]) {
        await openTab(page, "Verify and cutover");
        await button(page, `${verb}…`).click();
        await button(question, verb).click();
        await expect(story).toContainText(`The ${side} database takes writes. Rows flow`, { timeout: 120_000 });
        await expect(page.getByRole("img", { name: /^(Running|Pending)$/ })).toHaveCount(0);
        await button(page, "Change a schema").click();
        await expect(page.getByRole("heading", { level: 1 })).toHaveText(source);
        await expect(section(page, "Events")).toContainText(column);
        const { exports } = await demo.api("GET", `/sources/${source}`);
        const changesOf = (tables: any[]) => tables.find(({ table }) => table === other).updates_committed;
        await expect
          .poll(async () => changesOf((await demo.api("GET", `/sources/${source}`)).exports))
          .toBeGreaterThan(changesOf(exports));
      }
    });

    await test.step("the promoted standby's source is recovered", async () => {
      await button(page, "Promote the standby").click();
      await button(page, "Promote").click();
      await expect(problems).toContainText("The upstream standby has been promoted.");
      await button(problems, "Recover…").click();
      await button(dialog, "Continue streaming").click();
      await expect(overview).toContainText("The copy is current.");
      await expectOffsetToRise(page, other);
    });
  } finally {
    await page.goto("about:blank");
    await demo.destroy();
  }
});
