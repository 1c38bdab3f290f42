import { OWNER } from "./support/databases";
import { expect, test } from "./support/fixtures";
import { inspect } from "./support/looks";
import { button, section } from "./support/pages";

const orders = (rows: number) =>
  `CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders SELECT generate_series(1, ${rows});`;

test("a recovery from another database needs consent, and its saved rows stay until they are discarded", async ({
  page,
  databases,
  upstreamServer,
}) => {
  const staging = `${databases.name}_staging`;
  await upstreamServer.createDatabase(staging, `OWNER ${OWNER}`);
  await upstreamServer.psql(staging, `${orders(3)} CREATE TABLE log (v int)`, OWNER);
  await databases.upstream(`${orders(1000)} CREATE TABLE log (v int)`);
  await databases.createSource({ keyless_tables: "append_only" });
  await page.goto(databases.sourcePath);
  await expect(section(page, "Overview")).toContainText("Current for inserts only: 1 of 2 tables");

  await button(page, "Pause").click();
  await button(page, "Recover").click();
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("New upstream address").fill(databases.destinationUrl);
  await button(dialog, "Check").click();
  await expect(dialog.getByLabel("New upstream address")).toHaveAccessibleDescription(
    /leads to the source's destination/,
  );
  await dialog.getByLabel("New upstream address").fill(upstreamServer.url(staging, OWNER));
  await button(dialog, "Check").click();
  await expect(dialog.getByRole("alert")).toContainText(/3 rows .* 1000 in the destination/);
  await expect(button(dialog, "Refresh every table")).toBeHidden();
  await inspect(page, "recover-refused", { isOverlay: true });
  await dialog.getByLabel("Replace the copy with the rows of this other database.").check();
  await expect(dialog.getByRole("row", { name: "public.orders" })).toContainText("31,000");
  await inspect(page, "recover-other", { isOverlay: true });
  await button(dialog, "Refresh every table").click();

  const saved = section(page, "Saved rows");
  await expect(saved).toContainText("public.orders");
  expect(await databases.destination("SELECT count(*) FROM orders")).toBe("3");
  const query = await saved.getByText(/^SELECT /).innerText();
  expect((await databases.destination(query)).split("\n")).toHaveLength(997);
  await inspect(page, "saved-rows");
  await button(saved, "Discard…").click();
  await button(page.getByRole("alertdialog"), "Discard").click();
  await expect(page.getByRole("alertdialog")).toBeHidden();
  await expect(saved).toBeHidden();
  await expect(databases.destination(query)).rejects.toThrow("does not exist");
});

test("the copy of a replaced table is shown with its size, and is not discarded from under a view", async ({
  page,
  databases,
}) => {
  await databases.upstream(orders(5000));
  await databases.createSource();
  await page.goto(databases.sourcePath);
  await expect.poll(() => databases.destination("SELECT to_regclass('orders')")).toBe("orders");
  await databases.upstream(`BEGIN; DROP TABLE orders; ${orders(3)} COMMIT`);

  const saved = section(page, "Saved rows");
  await expect(saved.getByRole("listitem")).toContainText(/The copy of public\.orders .* \d+ KiB/);
  await databases.destination(`CREATE VIEW former AS ${await saved.getByText(/^SELECT /).innerText()}`);
  await inspect(page, "replaced-table");
  await button(saved, "Discard…").click();
  const dialog = page.getByRole("alertdialog");
  await button(dialog, "Discard").click();
  await expect(dialog).toContainText("view public.former depends on");
  await inspect(page, "discard-refused", { isOverlay: true });
  await databases.destination("DROP VIEW former");
  await button(dialog, "Discard").click();
  await expect(saved).toBeHidden();
  expect(await databases.destination("SELECT count(*) FROM orders")).toBe("3");
});
