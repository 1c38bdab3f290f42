import pg from "pg";
import { tableDifferences } from "../test/support/compare";
import { startTraffic } from "../test/support/pgbench";
import { startPostgres, type TestPostgres } from "../test/support/postgres";
import { OWNER } from "./support/databases";
import { expect, test } from "./support/fixtures";
import { inspect } from "./support/looks";
import { button, expectOffsetToRise, openTab, section, tableRow } from "./support/pages";

/** The server keeps its connections open, and answers neither them nor new ones. */
async function whileFrozen(server: TestPostgres, work: () => Promise<void>) {
  const processes = await server.query(
    "postgres",
    `SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)::int AS pid
     UNION ALL SELECT pid FROM pg_stat_activity WHERE application_name LIKE 'tidemark %'`,
  );
  function signalAll(signal: string) {
    for (const { pid } of processes)
      try {
        process.kill(pid, signal);
      } catch {
        // A session may have ended since it was listed.
      }
  }
  signalAll("SIGSTOP");
  await work().finally(() => {
    signalAll("SIGCONT");
  });
}

test("a standby is watched, promoted and recovered", async ({ page, product, databases, upstreamServer }) => {
  const { name, sourcePath } = databases;
  await databases.startPgbench();
  await upstreamServer.query(name, `GRANT EXECUTE ON FUNCTION pg_log_standby_snapshot() TO ${OWNER}`);
  const standby = await startPostgres({ standbyOf: upstreamServer });
  try {
    const standbyUrl = standby.url(name, OWNER);
    await databases.createSource({ upstream_url: standbyUrl, primary_url: databases.upstreamUrl });
    await page.goto(sourcePath);
    const replica = section(page, "Replica");
    await expect(replica).toContainText("Connected");
    await expect(replica.locator('path[name="Primary to standby"]')).toBeAttached();
    await standby.query(name, "SELECT pg_wal_replay_pause()");
    await expect(section(page, "Problems")).toContainText("Replay is paused on the standby");
    await expect(replica).toContainText("Paused");
    await expect(tableRow(page, "public.pgbench_accounts")).toContainText("Unknown");
    await standby.query(name, "SELECT pg_wal_replay_resume()");

    await test.step("while the upstream is frozen, nothing is called current", async () => {
      const overview = section(page, "Overview");
      await expect(overview).toContainText("The copy is current.");
      await whileFrozen(standby, async () => {
        await expect(overview).toContainText(/Not known to be current.*The upstream has stopped answering.*LagUnknown/);
      });
      await expect(overview).toContainText("The copy is current.");
      await expect(overview).not.toContainText("stopped answering");
    });

    const { holders } = await product.api("GET", `${sourcePath}/horizons`);
    const ofPrimary = holders.filter(({ server }: any) => server === "primary");
    expect(ofPrimary.at(-1), "what holds nothing comes last").toMatchObject({ kind: "standby", xmin: null });
    await standby.psql(name, "ALTER SYSTEM SET hot_standby_feedback = on; SELECT pg_reload_conf()");
    await openTab(page, "Horizons");
    await expect(section(page, "On the primary")).toContainText("Tidemark’s horizon guard");
    await expect(section(page, "On the standby")).toContainText("Goes when the source is deleted.");
    await expect(page.getByText(/^The two horizons of .* are merged\.$/)).toBeVisible();
    await expect(section(page, "Over time").locator(`path[name="tidemark_${name} on the standby"]`)).toBeAttached();
    const writer = new pg.Client(databases.upstreamUrl);
    await writer.connect();
    const [{ pid }] = (await writer.query("SELECT pg_backend_pid() AS pid")).rows;
    await writer.query("BEGIN; SELECT pg_current_xact_id()");
    await expect(section(page, "Over time"))
      .toContainText(`process ${pid} of`)
      .finally(() => writer.end());
    await inspect(page, "horizons");

    await openTab(page, "Overview");
    await standby.promote();
    await databases.stopTraffic();
    await expect(section(page, "Problems")).toContainText("The upstream standby has been promoted.");
    await button(page, "Recover").click();
    const dialog = page.getByRole("dialog");
    await expect(dialog).toContainText("The upstream was promoted to timeline 2");
    await dialog.getByLabel("New upstream address").fill(standby.url("missing", OWNER));
    await button(dialog, "Check").click();
    await expect(dialog.getByRole("alert")).toContainText("missing");
    await dialog.getByLabel("New upstream address").fill("");
    await button(dialog, "Check").click();
    await expect(dialog).toContainText("The source can continue with no copy.");
    await button(dialog, "Continue streaming").click();
    await expect(page.getByRole("status", { name: "Source status" })).toHaveText("Running");
    await expect(replica).toBeHidden();

    const traffic = startTraffic(standby, name, { user: OWNER, rate: 50 });
    await expectOffsetToRise(page, "public.pgbench_accounts").finally(() => traffic.stop());
    await databases.caughtUp();
    expect(await tableDifferences(standbyUrl, databases.destinationUrl)).toEqual([]);
    await product.api("DELETE", sourcePath);
  } finally {
    await standby.destroy();
  }
});
