import { quoteIdentifier } from "../lib/postgres/quote";
import { readSurface } from "../test/support/surface";
import { WebhookListener } from "../test/support/webhook-listener";
import { expect, test } from "./support/fixtures";
import { inspect } from "./support/looks";
import { button, section, visit } from "./support/pages";

const MARKUP = "<img src=x onerror=alert(1)>";

test("a token is made, used in another browser and revoked", async ({ page, browser, product }) => {
  await visit(page, "/settings");
  await button(page, "New token").click();
  await page.getByLabel("Name").fill("!");
  await page.keyboard.press("Enter");
  await expect(page.getByLabel("Name")).toHaveAccessibleDescription(/^Use 1 to 63 letters/);
  await expect(page.getByRole("dialog").getByRole("alert")).toHaveCount(0);
  await page.getByLabel("Name").fill("Grafana");
  await inspect(page, "new-token", { isOverlay: true });
  await page.keyboard.press("Enter");
  const token = await page.getByRole("dialog").getByText(/^tmk_/).innerText();
  await page.mouse.click(5, 5);
  await page.keyboard.press("Escape");
  await button(page, "Done").click();

  const reader = await browser.newPage();
  await reader.goto(`${product.url}/sign-in?next=/settings#token=${token}`);
  await expect(reader.getByText("The token Grafana is read-only.")).toBeVisible();
  await expect(reader.getByLabel("Lag, in seconds")).not.toBeEditable();
  await expect(section(reader, "Tokens")).toBeHidden();

  await button(page, "Revoke Grafana").click();
  await button(page.getByRole("alertdialog"), "Revoke").click();
  await expect(section(page, "Tokens")).not.toContainText("Grafana");
  await expect(reader.getByRole("heading", { name: "Sign in" })).toBeVisible();
  await reader.close();
});

test("a webhook hears of a held table, whose name and error stay text on every page", async ({
  page,
  databases,
  product,
}) => {
  const listener = await WebhookListener.start();
  const violations: string[] = [];
  page.on("console", (message) => {
    if (message.text().includes("Content Security Policy")) violations.push(message.text());
  });
  const table = `public.${quoteIdentifier(MARKUP)}`;
  await databases.upstream(`CREATE TABLE ${table} (id serial PRIMARY KEY)`);
  await databases.createSource();
  await databases.destination(`ALTER TABLE ${table} ADD CONSTRAINT "${MARKUP}!" CHECK (id < 0)`);

  await visit(page, "/settings");
  await button(page, "Add webhook").click();
  await page.getByRole("radio", { name: "PagerDuty" }).click();
  await expect(page.getByLabel("Integration key")).toBeVisible();
  await inspect(page, "add-webhook", { isOverlay: true });
  await page.getByRole("radio", { name: "Slack" }).click();
  await page.getByLabel("URL").fill(`http://${listener.host}/services/hush`);
  await page.getByLabel("Name").fill("ops");
  await button(page, "Add").click();
  await button(page, "Send a test to ops").click();
  await expect(page.getByText("The test was delivered.")).toBeVisible();

  // Only now: an alert that fired before there was a webhook would not be sent to it.
  await databases.upstream(`INSERT INTO ${table} VALUES (1)`);
  await page.getByLabel("Table held, in seconds").fill("0");
  await page.getByLabel("Lag, in seconds").clear();
  await button(page, "Save limits").click();
  await expect(section(page, "Alerts")).toContainText(`${MARKUP}!`);
  expect(await product.api("GET", "/alerts/limits")).toMatchObject({ held_seconds: 0, lag_seconds: null });
  await expect.poll(() => listener.delivered.map(({ alert }) => alert.status)).toEqual(["test", "firing"]);

  listener.stop();
  await product.call("POST", "/api/v1/webhooks/ops/test");
  await expect(section(page, "Webhooks")).toContainText("Failing");
  await expect(page.getByText("The test was delivered.")).toBeHidden();
  await button(page, "Send a test to ops").click();
  await expect(section(page, "Webhooks").getByRole("alert")).toContainText("ECONNREFUSED");
  await inspect(page, "settings");
  await button(page, "Delete ops").click();
  await button(page.getByRole("alertdialog"), "Delete").click();
  await expect(page.getByText("No webhooks yet")).toBeVisible();

  for (const address of readSurface({ name: databases.name }).pages) {
    await page.goto(`${address}?${new URLSearchParams({ name: table })}`);
    await expect(page.getByRole("heading", { level: 1 })).toBeVisible();
    await expect(page.getByRole("status").filter({ hasText: "Loading" })).toHaveCount(0);
    if (address === databases.sourcePath) await expect(page.getByRole("main")).toContainText(`${MARKUP}!`);
    await expect(page.locator("img[onerror]"), address).toHaveCount(0);
  }
  expect(violations).toEqual([]);
});
