/**
 * A sample is a source in the middle of its work: dumps of its store and its destination, and its upstream's history.
 *
 * The dumps name the upstream's OIDs, transaction ids and positions, so a dump of the upstream would not fit them. A new
 * server that runs the same script from the same transaction id hands out the same ones, and its slot can be advanced.
 */
import { readdirSync } from "node:fs";
import path from "node:path";
import { readMigrationFiles } from "drizzle-orm/migrator";
import { SecretBox } from "../../lib/store/secrets";
import { startPostgres, type TestPostgres } from "../support/postgres";

export const SAMPLES_FOLDER = import.meta.dirname;
export const STORE_MIGRATIONS_FOLDER = path.join(import.meta.dirname, "../../drizzle");
export const STORE_MIGRATIONS = readMigrationFiles({ migrationsFolder: STORE_MIGRATIONS_FOLDER });

export const SOURCE = "sample";
export const SAMPLE_SECRETS = new SecretBox(Buffer.alloc(32).toString("base64"));
/** Stands in the store's dump for the upstream's, which no two servers share. */
export const SYSTEM_IDENTIFIER = "7000000000000000001";

export const sampleName = (store: number, destination: number) => `store-${store}-destination-${destination}`;

export const keptSamples = () => readdirSync(SAMPLES_FOLDER).filter((name) => name.startsWith("store-"));

/** Has the database `sample`, owned by `app`. */
export async function startSampleUpstream(): Promise<{ server: TestPostgres; systemIdentifier: string }> {
  const server = await startPostgres({ major: 18, settings: { autovacuum: "off" } });
  await server.query("postgres", "CREATE ROLE app LOGIN REPLICATION");
  await server.createDatabase(SOURCE, "OWNER app");
  // How many transactions initdb takes differs between minor versions.
  await server.query(SOURCE, "DO $$ BEGIN WHILE pg_current_xact_id() < '2000' LOOP COMMIT; END LOOP; END $$");
  const [{ id }] = await server.query(SOURCE, "SELECT system_identifier::text AS id FROM pg_control_system()");
  return { server, systemIdentifier: id };
}

/** Writes WAL up to a position, without using a transaction id. */
export async function writeWalPast(server: TestPostgres, position: string): Promise<void> {
  const step = "SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal() > $1 AS past";
  while (!(await server.query(SOURCE, step, [position]))[0].past);
}
