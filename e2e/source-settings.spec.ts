import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "./support/fixtures";
import { inspect } from "./support/looks";
import { button, enterConnection, openTab, section, tableRow } from "./support/pages";

test("a changed password fails a source, and is mended with no new copy; a read-only viewer only looks", async ({
  page,
  product,
  databases,
  destinationServer,
}) => {
  const [role, newPassword] = ["rotating", ` it's \\ n@w:/ü `];
  await destinationServer.psql(
    databases.name,
    `CREATE ROLE ${role} LOGIN PASSWORD 'old'; GRANT ALL ON DATABASE ${databases.name} TO ${role}; GRANT ALL ON SCHEMA public TO ${role}`,
  );
  const rules = (await destinationServer.psql("postgres", "SHOW hba_file")).trim();
  writeFileSync(rules, `host all ${role} all scram-sha-256\n${readFileSync(rules, "utf8")}`);
  await destinationServer.psql("postgres", "SELECT pg_reload_conf()");
  await databases.upstream("CREATE TABLE notes (id int PRIMARY KEY); INSERT INTO notes VALUES (1)");
  await databases.createSource({
    destination_url: { url: destinationServer.url(databases.name, role), password: "old" },
  });
  await page.goto(databases.sourcePath);
  const status = page.getByRole("status", { name: "Source status" });

  await test.step("password", async () => {
    await destinationServer.psql(
      "postgres",
      `ALTER ROLE ${role} PASSWORD $$${newPassword}$$; SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '${role}'`,
    );
    await databases.upstream("INSERT INTO notes VALUES (2)");
    await expect(section(page, "Overview")).toContainText("Not current: the source has failed");
    await inspect(page, "failed");
    await page.getByRole("link", { name: "Change the connection" }).click();
    await button(page, "Change password of the destination").click();
    await page.getByRole("radio", { name: "From a file" }).click();
    await page.getByLabel("Name of the file").fill("token");
    await page.keyboard.press("Enter");
    await expect(page.getByRole("dialog").getByRole("alert")).toContainText("--password-dir");
    await inspect(page, "password-file", { isOverlay: true });
    await page.getByRole("radio", { name: "Typed here" }).click();
    await page.getByLabel("New password").fill("wrong");
    await page.keyboard.press("Enter");
    await expect(page.getByRole("dialog").getByRole("alert")).toContainText("password authentication failed");
    await page.getByLabel("New password").fill(newPassword);
    await page.keyboard.press("Enter");
    await expect(status).toHaveText("Running");
    await databases.caughtUp();
    expect(await destinationServer.psql(databases.name, "SELECT count(*) FROM notes")).toBe("2\n");
    expect(await product.api("GET", databases.sourcePath)).toMatchObject({
      generation: 1,
      exports: [{ snapshot_records_staged: 1, updates_committed: 1 }],
    });
  });

  await test.step("connection", async () => {
    const dialog = page.getByRole("dialog");
    await button(page, "Change connection of the upstream").click();
    await expect(button(dialog, "Save connection")).toBeDisabled();
    await enterConnection(page, "Upstream", databases.upstreamUrl.replace("127.0.0.1", "localhost"));
    await button(dialog, "Save connection").click();
    await expect(dialog).toBeHidden();
    await expect(section(page, "Connections").getByRole("listitem").first()).toContainText("localhost");
    await databases.caughtUp();
  });

  await test.step("options", async () => {
    await page.getByRole("radio", { name: "Daily" }).click();
    await page.getByLabel("Copy connections").fill("2");
    await page.getByLabel("Copy speed, at most").fill("0");
    await button(page, "Save options").click();
    await expect(page.getByLabel("Copy speed, at most")).toHaveAccessibleDescription("Give at least 0.001.");
    await openTab(page, "Sequences");
    await page.goBack();
    await page.getByLabel("Copy speed, at most").fill("1.5");
    await page.getByLabel("Hold a snapshot, at most").fill("60");
    await inspect(page, "settings");
    await button(page, "Save options").click();
    await expect(section(page, "Options").getByRole("status")).toHaveText("Saved.");
    expect((await product.api("GET", databases.sourcePath)).definition).toMatchObject({
      verify_every_seconds: 86_400,
      copy_connections: 2,
      copy_bytes_per_second_max: 1.5 * 2 ** 20,
      snapshot_seconds_max: 60,
      sequences: "follow",
    });
  });

  await test.step("who did what", async () => {
    await openTab(page, "Events");
    await page.getByRole("radio", { name: "By people" }).click();
    const events = section(page, "Events").getByRole("listitem");
    await expect(events).toHaveText([
      /copy_connections.*admin/,
      /upstream_url.*admin/,
      /destination_url.*admin/,
      /admin/,
    ]);
    await page.getByRole("radio", { name: "Problems" }).click();
    await expect(events.first()).toContainText(/password authentication failed.*Tidemark/);
    await inspect(page, "events");
  });

  await test.step("read-only", async () => {
    const { token } = await product.api("POST", "/tokens", { name: "onlooker", role: "read_only" });
    await page.goto(`/sign-in?next=${databases.sourcePath}#token=${token}`);
    await expect(tableRow(page, "public.notes")).toContainText(/Streaming.*Equal/);
    const changing = page.getByRole("button", {
      name: /Pause|Delete|Refresh|Remove|Add|Change|Save|Verify|Cut|Rehearse/,
    });
    await expect(changing).toHaveCount(0);
    for (const [tab, title] of [
      ["Verify and cutover", "Cutover"],
      ["Settings", "Options"],
    ] as const) {
      await openTab(page, tab);
      await expect(section(page, title)).toBeVisible();
      await expect(changing).toHaveCount(0);
    }
  });
});
