import { CONSOLE_PASSWORD, TestPgBouncer } from "../test/support/pgbouncer";
import { OWNER } from "./support/databases";
import { expect, test } from "./support/fixtures";
import { inspect } from "./support/looks";
import { button, section } from "./support/pages";

const COLOURS = `CREATE TABLE colours (id serial PRIMARY KEY, name text); INSERT INTO colours (name) VALUES ('red');
  CREATE TABLE paints (id serial PRIMARY KEY, colour int REFERENCES colours)`;

test.afterEach(({ destinationServer }) => destinationServer.query("postgres", `ALTER ROLE ${OWNER} NOREPLICATION`));

test("a database is moved through PgBouncer with a way back, goes back, and the move is finished", async ({
  page,
  databases,
  upstreamServer,
  destinationServer,
}) => {
  const { name } = databases;
  await databases.upstream(COLOURS);
  await databases.createSource();
  const [story, cutover, goingBack] = ["The move", "Cutover", "Going back"].map((title) => section(page, title));
  const dialog = page.getByRole("alertdialog");
  const pooler = await TestPgBouncer.start({ port: upstreamServer.port, database: name }, OWNER);
  try {
    await test.step("the form says why there is no way back, and preselects it once there is", async () => {
      await page.goto(`${databases.sourcePath}/migration`);
      await expect(story).toContainText("The old database takes writes.");
      await expect(button(story, "Finish…")).toBeHidden();
      await expect(cutover).toContainText(`ALTER ROLE ${OWNER} REPLICATION;`);
      await inspect(page, "no-way-back");
      await destinationServer.query("postgres", `ALTER ROLE ${OWNER} REPLICATION`);
      await button(cutover, "Check again").click();
      await expect(cutover.getByRole("radio", { name: "Keep a way back" })).toBeChecked();
    });

    await test.step("a rehearsal's PgBouncer outlasts a reload, and its password does not", async () => {
      await pooler.edit({ port: destinationServer.port, database: name });
      await cutover.getByRole("radio", { name: "Hold them in PgBouncer" }).click();
      await cutover.getByLabel("Admin console").fill(pooler.consoleUrl);
      await cutover.getByLabel("Database name in PgBouncer").fill("shop");
      await button(cutover, "Rehearse").click();
      await expect(cutover).toContainText("Nothing stands in the way");
      await page.reload();
      await expect(cutover).toContainText(`The last request named 127.0.0.1:${pooler.port}`);
      expect(page.url() + (await page.content())).not.toContain(CONSOLE_PASSWORD);
      await cutover.getByLabel("Longest pause").fill("soon");
      await button(cutover, "Cut over…").click();
      await expect(cutover).toContainText("Give its connection string.");
      await expect(cutover).toContainText("Give a number above 0.");
      await inspect(page, "pgbouncer");
    });

    await test.step("after the cutover, the first source offers no way round the way back", async () => {
      await cutover.getByLabel("Admin console").fill(pooler.consoleUrl);
      await cutover.getByLabel("Longest pause").fill("60");
      await button(cutover, "Cut over…").click();
      await expect(dialog).toContainText("Keep a way back");
      await button(dialog, "Cut over").dblclick();
      await expect(cutover).toContainText(`Its reverse source is ${name}_back.`);
      await expect(cutover).toContainText("Every PgBouncer leads to the destination");
      await expect(story).toContainText("The new database takes writes. Rows flow from the new database to the old");
      await expect(story).toContainText("Next: finish");
      await expect(cutover.getByRole("img", { name: /Running|Pending/ })).toHaveCount(0);
      await inspect(page, "moved");
      await button(page, "Delete").click();
      await expect(dialog).toContainText("The move goes on");
      await expect(page.getByText("Allow writes again")).toHaveCount(0);
      await page.keyboard.press("Escape");
    });

    await test.step("going back brings the new database's writes along", async () => {
      await databases.destination("INSERT INTO colours (name) VALUES ('green')");
      await story.getByRole("link", { name: "Open the way back" }).click();
      await expect(goingBack.getByRole("radio", { name: "Hold them in PgBouncer" })).toBeChecked();
      await button(page, "Delete").click();
      await expect(dialog).toContainText("There is then no way back to the old database.");
      await inspect(page, "delete-way-back", { isOverlay: true });
      await page.keyboard.press("Escape");
      await pooler.edit({ port: upstreamServer.port, database: name });
      await goingBack.getByLabel("Admin console").fill(pooler.consoleUrl);
      await inspect(page, "way-back");
      await button(goingBack, "Go back…").click();
      await button(dialog, "Go back").click();
      await expect(story).toContainText("Or stay on the old database");
      await expect(goingBack).toContainText("Every PgBouncer leads to the destination");
      await expect(goingBack.getByRole("img", { name: /Running|Pending/ })).toHaveCount(0);
      expect(await pooler.state()).toMatchObject({ port: upstreamServer.port, isPaused: false });
      await databases.upstream("INSERT INTO colours (name) VALUES ('blue')");
      expect(await databases.upstream("SELECT string_agg(name, ' ' ORDER BY id) FROM colours")).toBe("red green blue");
    });

    await test.step("the first source tells the same story, and finishes the move", async () => {
      await story.getByRole("link", { name, exact: true }).click();
      await expect(cutover).toContainText("The move has gone on since this cutover.");
      await expect(story).toContainText("The old database takes writes.");
      await expect(page.getByText(/upstream (is )?read-only/)).toHaveCount(0);
      await inspect(page, "returned");
      await button(story, "Finish…").click();
      await expect(dialog).toContainText("Your application stays on the old database");
      await inspect(page, "finish", { isOverlay: true });
      await button(dialog, "Finish").dblclick();
      await expect(page.getByText("The move is finished.")).toBeVisible();
      await expect(page.getByText(/^The new database, .* stays read-only/)).toBeVisible();
      await inspect(page, "finished");
      await databases.destination(await page.locator("code").innerText());
      await databases.destination("DELETE FROM paints");
    });
  } finally {
    await pooler.destroy();
  }
});

test("deleting a move's sources offers the old database's SQL only once the way back is gone", async ({
  page,
  product,
  databases,
  destinationServer,
}) => {
  const { name, sourcePath } = databases;
  await destinationServer.query("postgres", `ALTER ROLE ${OWNER} REPLICATION`);
  await databases.upstream(COLOURS);
  await databases.createSource();
  await page.goto(`${sourcePath}/settings`);
  await page.getByRole("radio", { name: "Refuse them" }).click();
  await button(page, "Save options").click();
  await expect.poll(() => databases.destination("SHOW default_transaction_read_only").catch(String)).toBe("on");
  const { id } = await product.api("POST", `${sourcePath}/cutover`, { reverse: true });
  await expect.poll(async () => (await product.api("GET", `/jobs/${id}`)).status).toBe("succeeded");

  await page.goto(sourcePath);
  await button(page, "Delete").click();
  await button(page, "Delete source").click();
  await expect(page.getByText(`${name}_back keeps it current`)).toBeVisible();
  await expect(page.getByText("ALTER DATABASE")).toHaveCount(0);

  await page.getByRole("link", { name: `${name}_back` }).click();
  await button(page, "Delete").click();
  await button(page, "Delete source").click();
  await expect(page.getByText("The old database stays read-only.")).toBeVisible();
  await expect(page.getByText("ALTER DATABASE")).toBeVisible();
});
