import { OWNER } from "./support/databases";
import { expect, test } from "./support/fixtures";
import {
  button,
  chartLine,
  chartMark,
  depthsOf,
  enterConnection,
  expectOffsetToRise,
  openStep,
  pointsOf,
  section,
  tableRow,
} from "./support/pages";

/** Reports that are this far apart are drawn with a gap between them. */
const GAP_MS = 4000;

const NOTES = "CREATE TABLE notes (id int PRIMARY KEY)";

/** A copy into this table stands still at one row for as long as advisory lock 1 is held. */
const GATED_NOTES = `
  CREATE FUNCTION pass_gate() RETURNS boolean LANGUAGE plpgsql AS $$
    BEGIN WHILE NOT pg_try_advisory_xact_lock_shared(1) LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN true; END $$;
  ${NOTES};
  ALTER TABLE notes ADD CHECK (id <> 500 OR pass_gate())`;

test("a source made in the form copies a database under traffic, pauses, resumes and is deleted", async ({
  page,
  databases,
  product,
}) => {
  await databases.startPgbench();
  await databases.upstream(`${NOTES}; INSERT INTO notes SELECT generate_series(1, 1000); ANALYZE notes`);
  await databases.destination(GATED_NOTES);
  const openGate = await databases.holdInDestination("SELECT pg_advisory_xact_lock(1)");
  const status = page.getByRole("status", { name: "Source status" });
  const leftUpstream = () =>
    databases.upstream(`
      SELECT slot_name FROM pg_replication_slots WHERE database = current_database()
      UNION ALL SELECT pubname FROM pg_publication`);

  await test.step("create", async () => {
    await page.getByRole("link", { name: "Create the first source" }).click();
    const upstream = await enterConnection(page, "Upstream", databases.upstreamUrl);
    await expect(upstream.getByRole("status")).toHaveText(
      new RegExp(`/${databases.name} as ${OWNER}PostgreSQL 18.*PrimaryNo TLS`),
    );
    await enterConnection(page, "Destination", databases.destinationUrl);
    await button(page, "Continue").click();
    await expect(section(page, "Choose tables")).toContainText("5 tables");
    await openStep(page, "Review");
    await expect(section(page, "What is copied")).toContainText("1 already in the destination");
    await expect(section(page, "Preflight")).toContainText("pgbench_history");
    await button(page, "Create source").click();
    await expect(page).toHaveURL(databases.sourcePath);
  });

  await test.step("copy", async () => {
    const overall = page.getByRole("progressbar", { name: `Snapshot of ${databases.name}` });
    await expect(overall).toHaveAttribute("aria-valuenow", /^[1-9]\d$/);
    await expect(tableRow(page, "public.notes")).toContainText(/Snapshotting.*of about 1K rows.* rows\/s/);
    await openGate();
    await expect(section(page, "Overview")).toContainText("Complete");
    await expect(tableRow(page, "public.pgbench_accounts")).toContainText(/Streaming.*100,000 rows/);
  });

  await test.step("stream", async () => {
    await expectOffsetToRise(page, "public.pgbench_accounts");
    const heightsDrawn = async () => new Set(await depthsOf(page, "public.pgbench_accounts")).size;
    await expect.poll(heightsDrawn).toBeGreaterThan((await heightsDrawn()) + 2);
    await expect(section(page, "Overview")).toContainText("The copy is current.");
  });

  await test.step("pause and resume", async () => {
    await button(page, "Pause").click();
    await expect(status).toHaveText("Paused");
    await expect(section(page, "Overview")).toContainText("Stopped");
    await databases.upstream("INSERT INTO notes VALUES (0)");
    // The line's end moves off the chart's right edge as time passes with no report.
    const lineEnd = async () => (await pointsOf(page, "Source")).at(-1)!.x;
    await expect.poll(lineEnd).toBeLessThan(await lineEnd());
    const unreportedMs = async () => {
      const { until, points } = await product.api("GET", `${databases.sourcePath}/history`);
      return Date.parse(until) - Date.parse(points.at(-1).at);
    };
    await expect.poll(unreportedMs).toBeGreaterThanOrEqual(GAP_MS);
    expect(await databases.destination("SELECT count(*) FROM notes")).toBe("1000");
    await button(page, "Resume").click();
    await expect(status).toHaveText("Running");
    await expect(chartLine(page, "Source"), "the pause is a gap in the line").toHaveAttribute("d", /^M.+M/);
    await expect(chartMark(page, "Restart")).toBeAttached();
    expect(await databases.differencesOnceCaughtUp()).toEqual([]);
    await expect(section(page, "Overview")).toContainText("0 regressions");
  });

  await test.step("delete", async () => {
    expect(await leftUpstream()).not.toBe("");
    await button(page, "Delete").click();
    await button(page.getByRole("alertdialog"), "Delete source").click();
    await expect(page.getByText(`Deleted ${databases.name}.`)).toBeVisible();
    await expect(page.getByText("No sources yet")).toBeVisible();
    expect(await leftUpstream()).toBe("");
    expect(await databases.destination("SELECT count(*) FROM pgbench_accounts")).toBe("100000");
  });
});

test("the page says when it has lost the server, and comes back by itself", async ({ page, databases, product }) => {
  await databases.upstream(NOTES);
  await databases.createSource();
  await page.getByRole("link", { name: databases.name }).click();
  await expect(tableRow(page, "public.notes")).toContainText("Streaming");
  const banner = page.getByRole("alert").filter({ hasText: "Reconnecting" });

  await product.stop();
  try {
    await expect(banner).toBeVisible();
  } finally {
    await product.start();
  }
  await expect(banner).toBeHidden();
  await databases.upstream("INSERT INTO notes VALUES (1)");
  await expect(section(page, "Details")).toContainText(/Changes committed1Received/);
});
