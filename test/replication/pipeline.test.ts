import { afterAll, beforeAll, expect, test } from "vitest";
import { Connection } from "../../lib/postgres/connection";
import { runPipeline, type Statement } from "../../lib/postgres/pipeline";
import { startPostgres, type TestPostgres } from "../support/postgres";
import { fc } from "../support/properties";

let server: TestPostgres;
let connection: Connection;

beforeAll(async () => {
  server = await startPostgres();
  connection = await Connection.open(server.url("postgres"), { applicationName: "test session" });
  await connection.execute("CREATE TEMP TABLE kept (id serial, words text, bytes bytea)");
});
afterAll(async () => {
  await connection.close();
  await server.destroy();
});

const insert = (words: string | null, bytes: Buffer | null, isKept = true): Statement => ({
  sql: `INSERT INTO kept (words, bytes) VALUES ($1, $2) -- ü`,
  values: [words, bytes],
  isKept,
});

test("values of any length arrive as they were given", async () => {
  const length = fc.oneof(fc.nat(20), fc.integer({ min: 1000, max: 1050 }), fc.integer({ min: 4000, max: 9000 }));
  const words = fc.option(length.map((count) => "é😀x".repeat(count / 7)));
  const bytes = fc.option(length.map((count) => Buffer.alloc(count, `${count}\0`)));
  await fc.assert(
    fc.asyncProperty(fc.array(fc.record({ words, bytes })), fc.boolean(), async (rows, isKept) => {
      const inserts = rows.map((row) => insert(row.words, row.bytes, isKept));
      const counts = await runPipeline(connection, [{ sql: "DELETE FROM kept" }, ...inserts]);
      expect(counts.slice(1)).toEqual(rows.map(() => 1));
      expect(await connection.rows("SELECT words, bytes FROM kept ORDER BY id")).toEqual(rows);
    }),
  );
});

test("a kept statement that a failure skipped is prepared again", async () => {
  const skipped = { sql: "SELECT generate_series(1, 3)", isKept: true };
  await expect(runPipeline(connection, [{ sql: "SELECT 1 / 0" }, skipped])).rejects.toMatchObject({
    statementIndex: 0,
  });
  expect(await runPipeline(connection, [insert("a", null), skipped, skipped])).toEqual([1, 3, 3]);
});

test("kept statements do not pile up in the server", async () => {
  const many = Array.from({ length: 500 }, (_, at) => ({ sql: `SELECT generate_series(1, ${at})`, isKept: true }));
  for (const statements of [many, [...many].reverse()])
    expect(await runPipeline(connection, statements)).toEqual(statements.map((one) => many.indexOf(one)));
  expect(await connection.rows("SELECT FROM pg_prepared_statements WHERE name LIKE 'kept%'")).toHaveLength(200);
});
