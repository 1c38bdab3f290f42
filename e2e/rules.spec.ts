import { expect, test } from "./support/fixtures";
import { inspect } from "./support/looks";
import { button, enterConnection, openStep, openTab, section, tableRow, visit } from "./support/pages";

const FILLERS = Array.from({ length: 120 }, (_, at) => `answer_${at} int DEFAULT ${at}`).join(", ");

test("rules are set in the wizard, follow the upstream's changes, and are changed in Settings", async ({
  page,
  product,
  databases,
}) => {
  await databases.upstream(`
    CREATE SCHEMA audit; CREATE TABLE audit.trail (id int PRIMARY KEY);
    CREATE TABLE customers (id int PRIMARY KEY, email text CHECK (email LIKE '%@shop.test'), password text, note text, ${FILLERS});
    CREATE TABLE orders (id int PRIMARY KEY, region text, placed timestamptz);
    CREATE TABLE drafts (id int PRIMARY KEY, body text);
    INSERT INTO customers VALUES (1, 'ann@shop.test', 'hunter2', 'owes us'), (2, 'bob@shop.test', NULL, NULL);
    INSERT INTO orders VALUES (1, 'eu'), (2, 'us'), (3, 'eu')`);
  const rules = section(page, "What arrives");
  const dialog = page.getByRole("dialog");
  const column = (name: string) => dialog.getByRole("combobox", { name: `Column ${name}`, exact: true });
  const sample = dialog.getByRole("group", { name: "Rows as they would arrive" });
  const storedRules = async () => (await product.api("GET", databases.sourcePath)).definition.table_rules;
  const addRule = async (table: string) => {
    await button(rules, "Add a rule").click();
    await button(rules, table).dblclick();
  };

  await test.step("wizard", async () => {
    await visit(page, "/new");
    await enterConnection(page, "Upstream", databases.upstreamUrl);
    await enterConnection(page, "Destination", databases.destinationUrl);
    await button(page, "Continue").click();

    const exclude = rules.getByRole("textbox", { name: "Tables to leave out" });
    await exclude.fill("audit\ntmp_%");
    await expect(exclude).toHaveAccessibleDescription(/The whole schema is audit\.\*.*The only wildcard is \*/);
    await expect(button(page, "Continue")).toBeDisabled();
    await exclude.fill("audit.*\n");
    await expect(section(page, "Choose tables")).toContainText(/3 tables, .*, and 1 excluded/);
    await rules.getByLabel("Schema public arrives as").fill("shop");

    await addRule("public.customers");
    await expect(column("id").getByRole("option")).toHaveText(["Copy"]);
    await column("email").selectOption("email");
    await column("password").selectOption("omit");
    await column("note").selectOption("value");
    await dialog.getByLabel("Value of note").fill("<b>hidden</b>");
    await dialog.getByRole("searchbox").fill("answer_119");
    await column("answer_119").selectOption("value");
    await expect(dialog.getByRole("alert")).toContainText("does not fit");
    await column("answer_119").selectOption("null");
    await dialog.getByRole("searchbox").fill("");
    await expect(sample).toContainText(/[0-9a-f]{32}@example\.invalid<b>hidden<\/b>/);
    await expect(sample).not.toContainText(/ann@|hunter2|password/);
    await expect(dialog).toContainText("customers_email_check");
    await inspect(page, "rule-columns", { isOverlay: true });
    await button(dialog, "Use this rule").dblclick();

    await addRule("public.orders");
    const where = dialog.getByRole("textbox", { name: "Only rows where" });
    await where.fill("region = 'eu");
    await expect(button(dialog, "Use this rule")).toBeDisabled();
    await where.fill("placed > now()");
    await expect(dialog.getByRole("alert")).toContainText("PostgreSQL rejects the where");
    await inspect(page, "rule-refused", { isOverlay: true });
    await where.fill("region = 'eu'");
    await dialog.getByLabel("Name in the destination").fill("sales");
    await dialog.getByRole("radio", { name: "Keep them" }).click();
    await expect(dialog).toContainText("Arrives as shop.sales");
    await expect(sample.getByRole("row")).toHaveCount(3);
    await button(dialog, "Use this rule").click();
    await inspect(page, "rules-in-wizard");

    await openStep(page, "Review");
    await expect(section(page, "Preflight")).toContainText("forbids dropping or retyping");
    await expect(section(page, "What is left behind")).toContainText("Excluded: audit.trail.");
    await expect(section(page, "What is left behind")).not.toContainText("cutover");
    await inspect(page, "rules-review");
    await button(page, "Create source").click();
    await expect(tableRow(page, "public.orders")).toContainText(/as shop\.sales · filtered · archive.*Streaming/);
    await databases.caughtUp();
    expect(await databases.destination("SELECT id FROM shop.sales ORDER BY 1")).toBe("1\n3");
    expect(await databases.destination("SELECT DISTINCT note, length(email) FROM shop.customers")).toBe(
      "<b>hidden</b>|48",
    );
  });

  await test.step("an archive, and no cutover", async () => {
    await button(page, "Refresh public.orders").click();
    await expect(dialog).toContainText("An archive keeps the rows that the upstream lacks: public.orders.");
    await button(dialog, "Cancel").click();
    await openTab(page, "Verify and cutover");
    await expect(page.getByText("This source has rules, and so cannot be cut over.")).toBeVisible();
    await expect(button(page, "Cut over…")).toHaveCount(0);
    await inspect(page, "rules-no-cutover");
    await openTab(page, "Overview");
  });

  await test.step("a renamed table with a renamed and a new column", async () => {
    const drafts = { table: "Drafts", columns: { Body: { value: { kept: [1, true] } } }, deletes: "apply" };
    await product.api("PATCH", databases.sourcePath, { table_rules: [...(await storedRules()), drafts] });
    await databases.caughtUp();
    await databases.upstream(`
      ALTER TABLE customers RENAME email TO mail; ALTER TABLE customers ADD phone text DEFAULT '555';
      ALTER TABLE customers RENAME TO clients; DROP TABLE drafts; UPDATE clients SET note = 'x'`);
    await tableRow(page, "public.clients").getByRole("button", { name: "New columns left out" }).click();
    await expect(page.getByRole("link", { name: "Open the rule" })).toBeVisible();
    await page.keyboard.press("Escape");
    await inspect(page, "rules-in-grid");
    await page.getByRole("link", { name: "public.clients" }).first().click();
    await expect(section(page, "How it arrives")).toContainText(/Omitted columnspassword.*New, and left outphone/);
    await inspect(page, "rules-of-table");
    await page.getByRole("link", { name: "Open the rule" }).click();

    await expect(column("phone")).toHaveValue("new");
    await expect(column("mail")).toHaveValue("email");
    await inspect(page, "rule-new-column", { isOverlay: true });
    await column("phone").selectOption("copy");
    await column("mail").selectOption("hash");
    await column("password").selectOption("hash");
    await button(dialog, "Use this rule").click();
    await expect(rules).toContainText("is now public.clients");
    await expect(rules).toContainText("Drafts is gone from the upstream");
    await expect(rules.getByRole("list", { name: "When you save" })).toContainText(
      /refreshed.*will see more.*password/,
    );
    await inspect(page, "rules-in-settings");

    const [, orders] = await storedRules();
    await button(rules, "Save rules").dblclick();
    await expect(rules).toContainText("The rules are saved.");
    const columns = {
      email: "hash",
      password: "hash",
      note: { value: "<b>hidden</b>" },
      answer_119: "null",
      phone: "copy",
    };
    expect(await storedRules()).toEqual([{ table: "public.customers", columns }, orders, drafts]);
    await databases.caughtUp();
    expect(await databases.destination("SELECT DISTINCT phone, length(mail) FROM shop.clients")).toBe("555|32");
  });

  await test.step("other forms leave the rules alone", async () => {
    const { definition } = await product.api("GET", databases.sourcePath);
    await page.getByLabel("Copy connections").fill("2");
    await button(page, "Save options").click();
    await expect(section(page, "Options")).toContainText("Saved.");
    await button(page, "Change connection of the destination").click();
    await enterConnection(page, "Destination", `${databases.destinationUrl}?connect_timeout=20`);
    await button(dialog, "Save connection").click();
    await expect(dialog).toBeHidden();
    expect((await product.api("GET", databases.sourcePath)).definition).toEqual({ ...definition, copy_connections: 2 });
  });

  await test.step("a double click removes one rule, and saving says what is lost", async () => {
    await button(rules, "Remove the rule for public.orders").dblclick();
    await expect(rules.getByRole("list", { name: "When you save" })).toContainText("ceases to be an archive");
    await expect(button(rules, "Remove the rule for Drafts")).toBeVisible();
    await button(rules, "Undo the edits").click();
    await button(rules, "Remove the rule for Drafts").click();
    await button(rules, "Save rules").click();
    await expect(rules).toContainText("The rules are saved.");
    expect(await storedRules()).toHaveLength(2);
  });

  await test.step("read-only", async () => {
    const { token } = await product.api("POST", "/tokens", { name: "analyst", role: "read_only" });
    await page.goto(`/sign-in?next=${databases.sourcePath}/settings#token=${token}`);
    await expect(rules).toContainText(/password: hash.*region = 'eu'/);
    await expect(rules.getByRole("button")).toHaveCount(0);
    await expect(rules.getByRole("textbox", { name: "Tables to leave out" })).not.toBeEditable();
    await inspect(page, "rules-read-only");
    await product.api("DELETE", "/tokens/analyst");
  });
});
