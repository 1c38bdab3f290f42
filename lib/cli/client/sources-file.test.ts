import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { definitionSchema } from "../../domain/source/definition";
import { parseConnectionString } from "../../postgres/connection-string";
import { Failure } from "./failure";
import { readSourcesFile, writeSourcesFile } from "./sources-file";
import { printableDocument } from "./text";

const FILE = `# The café's tables
sources:
  - name: shop
    upstream_url: \${SHOP_URL}
    destination_url: postgres://app@db2/shop
    tables:
      - orders
      - '"Sales"."Café"'
    sequences: off
    copy_connections: 2
`;

const DEFINITION = {
  name: "shop",
  upstream_url: "postgres://app:hunter2@db1/shop",
  destination_url: "postgres://app@db2/shop",
  primary_url: null,
  tables: ["orders", '"Sales"."Café"'],
  sequences: "off",
  copy_connections: 2,
};

function read(file: string | Buffer, variables: Record<string, string> = {}) {
  return readSourcesFile("s.yaml", Buffer.from(file), { SHOP_URL: DEFINITION.upstream_url, ...variables });
}

function refusalOf(file: string | Buffer): string {
  try {
    read(file);
  } catch (error) {
    if (error instanceof Failure) return `${error.problem.message}\n${error.problem.hint}`;
    throw error;
  }
  throw new Error("The file was accepted.");
}

describe("reading the sources file", () => {
  it.each<[string, string | Buffer]>([
    ["plain", FILE],
    ["with a byte order mark", `\uFEFF${FILE}`],
    ["with CRLF", FILE.replaceAll("\n", "\r\n")],
    ["with CR", FILE.replaceAll("\n", "\r")],
    ["as UTF-16LE", Buffer.from(`\uFEFF${FILE}`, "utf16le")],
    ["as UTF-16BE", Buffer.from(`\uFEFF${FILE}`, "utf16le").swap16()],
    ["with trailing blanks and empty lines", FILE.replaceAll("\n", " \t\n\n")],
    ["with no last line break", FILE.trimEnd()],
    ["between document markers", `---\n${FILE}---\n`],
    ["indented throughout", FILE.replace(/^/gm, "  ")],
    ["with a quoted number", FILE.replace("connections: 2", 'connections: "2"')],
    ["with a default for a variable", FILE.replace("connections: 2", "connections: ${PIPES:-2}")],
    ["with merged defaults", `x-all: &all\n  sequences: off\n${FILE.replace("sequences: off", "<<: *all")}`],
    ["as JSON", JSON.stringify({ sources: [DEFINITION] }, null, "\t")],
  ])("gives the same %s", (_, file) => {
    expect(read(file).map(({ definition }) => definition)).toEqual([DEFINITION]);
  });

  it("keeps names that look like numbers or switches", () => {
    const file = FILE.replace("name: shop", "name: 007").replace("- orders", "- no\n      - 1.10\n      - true");
    expect(read(file)[0]!.definition).toMatchObject({ name: "007", tables: ["no", "1.10", "true", '"Sales"."Café"'] });
  });

  it.each([
    "postgres://app:${PASSWORD}@db1/shop",
    "postgres://${ROLE:-app}:${PASSWORD}@db1/shop",
    "postgres://db1/shop?user=app&password=${PASSWORD}",
    "host=db1 password=${PASSWORD} dbname=shop",
    "host=db1 password='${PASSWORD}' dbname=shop",
  ])("takes any password in %s", (template) => {
    const password = "p@ss: #%41/?'\\ $&${OTHER}";
    const [source] = read(
      FILE.replace("${SHOP_URL}", () => template),
      { PASSWORD: password },
    );
    expect(parseConnectionString(source!.definition.upstream_url as string)).toMatchObject({
      password,
      database: "shop",
    });
  });

  it.each<[string, string | Buffer, RegExp]>([
    ["an unset variable", FILE.replace("SHOP_URL", "OTHER"), /line 4: The variable OTHER is not set/],
    ["an unclosed variable", FILE.replace("URL}", "URL"), /line 4: A \$\{ starts no variable/],
    ["a misspelt field", FILE.replace("sequences:", "sequence:"), /line 9: .*"sequence"[^]*are: name, /],
    ["a wrong value", FILE.replace("off", "never"), /line 9: [^]*follow, locked, off/],
    ["a unit", FILE.replace("connections: 2", "connections: 2x"), /line 10: .*not a whole number/],
    ["a missing field", FILE.replace(/.*destination_url.*\n/, ""), /line 3: .*no destination_url/],
    ["tables that were commented out", FILE.replaceAll("      -", "#"), /line 6: tables is not a choice/],
    ["a tab", FILE.replace("    sequences", "\tsequences"), /line 9: .*tab/],
    ["a no-break space", FILE.replace("    sequences", "\u00a0   sequences"), /line 9: .*no-break/],
    ["a no-break space after a name", FILE.replace(": off", ":\u00a0off"), /line 9: .*no-break/],
    ["a Markdown fence", "```yaml\n" + FILE + "```\n", /line 1: .*Markdown/],
    ["SQL's quotes alone", FILE.replaceAll(/'(?=")|(?<=")'/g, ""), /line 8: [^]*single quotes/],
    ["a repeated field", `${FILE}    name: other\n`, /line 11: .*twice/],
    ["a repeated source", FILE + FILE.split("sources:\n")[1], /line 11: .*on line 3 too/],
    ["two documents", `${FILE}---\n${FILE}`, /line 11: A second YAML document/],
    ["Latin-1", Buffer.from(FILE, "latin1"), /line 8: [^]*Save the file as UTF-8/],
    ["UTF-16 with no mark", Buffer.from(FILE, "utf16le"), /line 2: [^]*Save the file as UTF-8/],
    ["an empty file", "", /line 1: The file has no "sources"/],
    ["sources that were commented out", "sources:\n# - name: shop\n", /line 1: "sources" is missing or is not a list/],
    ["an alias within itself", FILE.replace("tables:", "tables: &t\n      - *t"), /line 7: .*own anchor/],
  ])("names the line and the cause of %s", (_, file, expected) => {
    expect(refusalOf(file)).toMatch(expected);
  });

  it.each(["*hunter2", "!hunter2 x", '"hunter2\\q"', "[hunter2", "a: hunter2", "${hunter2!}", "|hunter2"])(
    "does not repeat the value %s",
    (value) => {
      expect(refusalOf(FILE.replace("${SHOP_URL}", () => value))).not.toContain("hunter2");
    },
  );

  const withRule = (lines: string) =>
    `${FILE}    table_rules:\n      - table: orders\n${lines.replace(/^/gm, "        ")}\n`;

  it.each<[string, unknown]>([
    ["5", 5],
    ['"5"', "5"],
    ["true", true],
    ["1.10", "1.10"],
    ["007", "007"],
    ["12345678901234567890", "12345678901234567890"],
    ["2020-01-01", "2020-01-01"],
    ["{a: [1.50, no, false, null, '2']}", { a: [1.5, "no", false, null, "2"] }],
    ["'${WORD:-x} $${y}'", "x ${y}"],
  ])("reads the constant %s", (written, value) => {
    expect(read(withRule(`columns: {note: {value: ${written}}}`))[0]!.definition.table_rules).toEqual([
      { table: "orders", columns: { note: { value } } },
    ]);
  });

  it.each<[string, RegExp]>([
    ["columns:\n  id: copy\n  phone: null", /line 15: Column phone has a bare null[^]*"null" in quotes/],
    ["columns:\n  phone:", /line 14: Column phone has no valid choice/],
    ["columns:\n  phone: mask", /line 14: [^]*copy, omit, "null", hash, email or/],
    ["columns: [phone]", /line 13: The rule's columns/],
    ["as: sales\nfilter: x", /line 14: A rule has no field "filter"/],
    ["where: WHERE id > 1", /line 13: [^]*Leave out the word WHERE/],
    ["where: id > ${LEAST}", /line 13: The variable LEAST is not set/],
    ["deletes: never", /line 13: [^]*"keep"/],
  ])("names the line and the cause in a rule with %j", (lines, expected) => {
    expect(refusalOf(withRule(lines))).toMatch(expected);
  });

  it("reads the examples of the page on rules", () => {
    const guide = readFileSync(new URL("../../../docs/reference/rules.md", import.meta.url), "utf8");
    const urls = Object.fromEntries(["REPORTS", "EU", "US"].map((name) => [`${name}_URL`, "postgres://db/x"]));
    const sources = [...guide.matchAll(/```yaml\n([^`]*)```/g)].flatMap(([, file]) => read(file!, urls));
    expect(sources.map(({ name }) => name)).toEqual(["reports", "eu", "us"]);
  });

  it("refuses aliases that multiply", () => {
    const levels = Array.from(
      { length: 12 },
      (_, at) => `x-${at + 1}: &a${at + 1} [${Array(9).fill(`*a${at}`).join()}]`,
    );
    expect(refusalOf(["x-0: &a0 [a]", ...levels, FILE].join("\n"))).toMatch(/aliases expand too far/);
  });
});

describe("writing the sources file", () => {
  const endpoint = { host: "db1", port: 5432, database: "shop\nsources: []", role: "app" };
  const standing = (fields: object) => {
    const {
      upstream_url: _a,
      destination_url: _b,
      primary_url: _c,
      ...settings
    } = definitionSchema.parse({ ...DEFINITION, horizon_guard: "off", ...fields });
    return {
      definition: { ...settings, upstream: endpoint, destination: endpoint, primary: null },
      chosen_by_hand: false,
    };
  };

  it("gives back odd names as they were, with nothing that a terminal would act on", () => {
    const tables = ['public."${HOME}"', 'public."$${x}"', 'public."a\x1b[2J\x9b\u202e\n#: b"', "null"];
    const file = printableDocument(writeSourcesFile([standing({ name: "null", tables })]));
    expect(file.replaceAll("\n", "")).toMatch(/^[ -~]+$/);
    expect(read(file)[0]!.definition).toEqual({
      name: "null",
      primary_url: null,
      tables,
      sequences: "off",
      copy_connections: 2,
    });
  });

  it("gives back rules as they were", () => {
    const values = [
      ...[0, -1.5, 1e21, 1e-7, true, null, "", "5", "1.10", "true", "null", "~", "no", "2020-01-01", "12:30", "0x1F"],
      ...["${HOME}", "$${x}", "$", "a # b", ' it\'s "so" ', "two\nlines\n", "\u00a0x", "<<", "*a", "- b"],
      ...[[], {}, [1, "1", null], { "${k}": { value: "${v}", n: 2, on: false }, "<<": { a: 1 }, null: "x", 7: 7 }],
    ];
    const rules = {
      exclude: ["*.tmp_*", 'public."${x}"'],
      destination_schemas: { public: "${eu}", null: "1", 2020: "true" },
      table_rules: [
        {
          table: '"Sales"."${t}"',
          as: "sales",
          where: "note <> '${x} $${y}' -- why\n  AND id # 1 = 0 AND \"a: b\" = $q$'$q$",
          columns: {
            phone: "null",
            null: "omit",
            ...Object.fromEntries(values.map((value, at) => [`c${at}`, { value }])),
          },
          deletes: "keep",
        },
      ],
    };
    const { exclude, destination_schemas, table_rules } = read(
      printableDocument(writeSourcesFile([standing(rules)])),
    )[0]!.definition;
    expect({ exclude, destination_schemas, table_rules }).toStrictEqual(rules);
  });

  it("gives each connection string a variable of its own", () => {
    const sources = read(writeSourcesFile(["a-b", "a_b", "1st"].map((name) => standing({ name }))));
    expect(sources.map(({ kept }) => kept[0]!.variable)).toEqual([
      "A_B_UPSTREAM_URL",
      "A_B_UPSTREAM_URL_",
      "_1ST_UPSTREAM_URL",
    ]);
  });
});
