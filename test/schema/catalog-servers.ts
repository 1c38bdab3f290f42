import { afterAll, onTestFinished } from "vitest";
import { Connection } from "../../lib/postgres/connection";
import { quoteIdentifier, quoteIdentifiers, quoteName } from "../../lib/postgres/quote";
import { createTable, finishTable } from "../../lib/schema/ddl/create-table";
import { createPrerequisites } from "../../lib/schema/ddl/prerequisites";
import { readDefinitions as readMany } from "../../lib/schema/read/definition";
import type { TableDefinition } from "../../lib/schema/read/definition-types";
import { listTables } from "../../lib/schema/read/tables";
import { readTargets } from "../../lib/schema/read/target";
import { startPostgres, type TestPostgres } from "../support/postgres";
import { runProgram } from "../support/run-program";

export interface OwnedDatabase {
  server: TestPostgres;
  name: string;
  /** Pinned, as the product's are. */
  connection: Connection;
  connect(): Promise<Connection>;
  /** Runs a script as the owner, with the default search path. */
  run(sql: string): Promise<string>;
  oid(table: string): Promise<number>;
}

/** Gives a function that makes a database owned by a plain role, on one server for each major version. */
export function ownedDatabases(): (major: number, script?: string) => Promise<OwnedDatabase> {
  const servers = new Map<number, Promise<TestPostgres>>();
  let count = 0;
  afterAll(() => Promise.all([...servers.values()].map(async (server) => (await server).destroy())));

  async function start(major: number): Promise<TestPostgres> {
    const server = await startPostgres({ major });
    await server.query("postgres", "CREATE ROLE plain LOGIN");
    await server.query("template1", "ALTER SCHEMA public OWNER TO plain");
    return server;
  }

  return async (major, script = "") => {
    if (!servers.has(major)) servers.set(major, start(major));
    const server = await servers.get(major)!;
    const name = `owned_${++count}`;
    await server.createDatabase(name, "OWNER plain");
    const connect = async () => {
      const connection = await Connection.open(server.url(name, "plain"), { applicationName: "catalog test" });
      onTestFinished(() => connection.close());
      return connection;
    };
    const run = async (sql: string) => (await server.psql(name, sql, "plain")).trim();
    await run(script);
    const connection = await connect();
    const oid = async (table: string) =>
      (await connection.row<{ oid: number }>("SELECT $1::regclass::oid AS oid", [table])).oid;
    return { server, name, connection, connect, run, oid };
  };
}

/** The schema's statements, sorted. Both sides are dumped by one `pg_dump`, which is that of the newer server. */
export async function dumpSchema(db: OwnedDatabase, newer: OwnedDatabase): Promise<string[]> {
  const flags = ["--schema-only", "--no-owner", "--no-privileges", "--no-comments"];
  const dump = await runProgram(newer.server.binary("pg_dump"), [...flags, db.server.url(db.name)]);
  const statements = dump.replace(/^(--|\\(un)?restrict).*\n/gm, "").split(/;\n\n/);
  return statements.map((statement) => statement.trim()).sort();
}

/** Puts the upstream's rows in place of the destination's, as text. */
export async function replaceRows(upstream: Connection, destination: Connection, definition: TableDefinition) {
  const table = quoteName(definition);
  const columns = definition.columns.filter(({ generated }) => generated === "no");
  const rows = await upstream.transaction(
    () =>
      upstream.rows<{ row: string[] }>(
        `SELECT ARRAY[${columns.map(({ name }) => `${quoteIdentifier(name)}::text`).join()}]::text[] AS row FROM ONLY ${table}`,
      ),
    `BEGIN; SET LOCAL search_path = ${definition.searchPath ?? "pg_catalog"}`,
  );
  await destination.execute(`DELETE FROM ONLY ${table}`);
  for (const { row } of rows)
    await destination.execute(
      `INSERT INTO ${table} (${quoteIdentifiers(columns.map(({ name }) => name))}) OVERRIDING SYSTEM VALUE
       VALUES (${columns.map(({ type }, index) => `$${index + 1}::text::${type}`).join()})`,
      row,
    );
}

/** Of every table that holds rows, as they come back from being stored. */
export async function readDefinitions({ connection }: OwnedDatabase): Promise<TableDefinition[]> {
  const tables = (await listTables(connection)).filter(({ partitioned }) => !partitioned);
  return JSON.parse(JSON.stringify([...(await readMany(connection, tables)).values()]));
}

export async function copyTable(upstream: Connection, destination: Connection, definition: TableDefinition) {
  await createPrerequisites(destination, definition);
  await destination.transaction(async () => {
    const [target] = await readTargets(destination, [definition]);
    if (!target) await createTable(destination, definition);
    await replaceRows(upstream, destination, definition);
    if (!target) await finishTable(destination, definition);
  });
}
