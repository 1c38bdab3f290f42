/** Properties of which PostgreSQL itself is the judge. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { formatLsn, parseLsn } from "../../lib/domain/lsn";
import type { ProblemError } from "../../lib/domain/problem";
import { Connection } from "../../lib/postgres/connection";
import { quoteIdentifier, quoteIdentifiers, quoteLiteral, quoteName } from "../../lib/postgres/quote";
import { listTables, parseTableNames } from "../../lib/schema/read/tables";
import { startPostgres, type TestPostgres } from "../support/postgres";
import { fc } from "../support/properties";

let server: TestPostgres;
let connection: Connection;

beforeAll(async () => {
  server = await startPostgres();
  connection = await Connection.open(server.url(), { applicationName: "test" });
});
afterAll(async () => {
  await connection.close();
  await server.destroy();
});

const NAME_BYTES_MAX = 63;
const awkward = fc.constantFrom(
  ...Array.from(`"'\\.,; \t\n%$?*()[]aZ_İß😀\uFEFF`),
  "$$",
  "$1",
  "--",
  "/*",
  "select",
  "U&",
  "E'",
);
const anyCharacter = fc.string({ unit: "binary", minLength: 1, maxLength: 1 }).filter((one) => one !== "\0");
const text = fc.string({ unit: fc.oneof(awkward, anyCharacter), maxLength: 40, size: "max" });
const fitsName = (name: string) => name !== "" && Buffer.byteLength(name) <= NAME_BYTES_MAX;
const name = fc.oneof(text.filter(fitsName), fc.constant('"'.repeat(NAME_BYTES_MAX)));

test("any name survives quoting, and is found again by the spelling that Tidemark shows", async () => {
  await fc.assert(
    fc.asyncProperty(name, name, fc.uniqueArray(name, { maxLength: 3 }), async (schema, table, columns) => {
      const qualified = quoteName({ schema, name: table });
      await connection.execute(`BEGIN; CREATE SCHEMA ${quoteIdentifier(schema)};
        CREATE TABLE ${qualified} (${columns.map((column) => `${quoteIdentifier(column)} int`).join()})`);
      try {
        const { fields } = await connection.client.query(`SELECT ${quoteIdentifiers(columns)} FROM ${qualified}`);
        expect(fields.map((field) => field.name)).toEqual(columns);
        const listed = await listTables(connection);
        expect(listed).toMatchObject([{ schema, name: table }]);
        const meant = { schema, name: table, sqlName: listed[0]!.sqlName };
        expect(await parseTableNames(connection, [qualified, meant.sqlName])).toMatchObject([meant, meant]);
      } finally {
        await connection.rollback();
      }
    }),
  );
});

test("a table's name means what it means in CREATE TABLE, or is refused as there", async () => {
  const bare = fc.string({ unit: fc.constantFrom(...Array.from("qZ_9$éÉ-")), maxLength: 70, size: "max" });
  const short = fc.string({ unit: fc.constantFrom(...Array.from("qZ_9$É")), maxLength: 4 });
  const part = fc.oneof(
    bare,
    short,
    bare.map((one) => `Q${one.replaceAll("-", "")}`),
    text.map(quoteIdentifier),
  );
  const space = fc.constantFrom("", " ", "\t\n");
  await fc.assert(
    fc.asyncProperty(fc.constantFrom("", "PUBLIC.", '"public" . '), part, space, async (schema, table, around) => {
      // In SQL these would start a comment or a string.
      fc.pre(table.startsWith('"') || !/--|^\$/.test(table));
      const typed = `${around}${schema}${table}${around}`;
      await connection.execute("BEGIN; SET LOCAL search_path = public");
      const created = await connection.execute(`CREATE TABLE ${typed} ()`).then(
        async () => (await listTables(connection))[0]!.sqlName,
        () => "invalid_table_name",
      );
      await connection.rollback();
      const parsed = await parseTableNames(connection, [typed]).then(
        ([one]) => one!.sqlName,
        (error: unknown) => (error as ProblemError).problem.code,
      );
      expect(parsed).toBe(created);
    }),
    { numRuns: 200 },
  );
});

test("any text survives as a literal", async () => {
  await fc.assert(
    fc.asyncProperty(text, async (value) => {
      expect(await connection.row(`SELECT ${quoteLiteral(value)} AS value`)).toEqual({ value });
    }),
    { numRuns: 300 },
  );
});

test("positions print as the server prints them, and text is a position exactly when it is one there", async () => {
  const digits = fc.string({
    unit: fc.constantFrom(...Array.from("0123456789abcdefABCDEF0Fg -")),
    maxLength: 9,
    size: "max",
  });
  const typed = fc.tuple(digits, fc.constantFrom("/", "/", "/", "", "//"), digits).map((parts) => parts.join(""));
  await fc.assert(
    fc.asyncProperty(fc.oneof(typed, fc.bigInt(0n, 2n ** 64n - 1n).map(formatLsn)), async (given) => {
      const [row] = await connection.rows<{ printed: string; bytes: string }>(
        `SELECT lsn AS printed, lsn - '0/0' AS bytes
         FROM (SELECT given::pg_lsn AS lsn FROM unnest($1::text[]) given WHERE pg_input_is_valid(given, 'pg_lsn')) valid`,
        [[given]],
      );
      if (row) expect([parseLsn(given), formatLsn(BigInt(row.bytes))]).toEqual([BigInt(row.bytes), row.printed]);
      else expect(() => parseLsn(given)).toThrow(RangeError);
    }),
    { numRuns: 500 },
  );
});
