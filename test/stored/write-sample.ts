/** Writes the sample of the present versions: npx tsx test/stored/write-sample.ts */
import { mkdir, writeFile } from "node:fs/promises";
import { hostname } from "node:os";
import path from "node:path";
import { refreshTables } from "../../lib/operations/jobs/refresh-tables";
import { createSource } from "../../lib/operations/sources/create-source";
import { getSource } from "../../lib/operations/sources/get-source";
import { waitForSource } from "../../lib/operations/sources/wait-for-source";
import { startEngine } from "../support/engine";
import { runProgram } from "../support/run-program";
import { until } from "../support/until";
import {
  SAMPLES_FOLDER,
  SAMPLE_SECRETS,
  SOURCE,
  STORE_MIGRATIONS,
  SYSTEM_IDENTIFIER,
  sampleName,
  startSampleUpstream,
  writeWalPast,
} from "./samples";

const TABLES = `CREATE TYPE state AS ENUM ('open', 'paid');
CREATE TABLE orders (id serial PRIMARY KEY, state state NOT NULL DEFAULT 'open', note text);
CREATE TABLE stock (id int PRIMARY KEY, count int);
CREATE TABLE visits (page text);
INSERT INTO orders (note) VALUES ('first'), ('größer');
INSERT INTO stock VALUES (1, 1), (2, 2);
`;

const WRITES = `UPDATE orders SET state = 'paid' WHERE id = 1;
INSERT INTO visits VALUES ('/');
UPDATE stock SET count = -1 WHERE id = 1;
DELETE FROM stock WHERE id = 2;
INSERT INTO stock VALUES (3, NULL);
`;

/** The statements that make the source's publications again, each object in the order of its OID. */
const PUBLICATIONS_SQL = `
  SELECT oid::int8, format('CREATE PUBLICATION %I WITH (publish = %L, publish_generated_columns = stored);', pubname,
    CASE WHEN pubinsert THEN 'insert, truncate' ELSE 'update, delete' END) AS sql FROM pg_publication
  -- A baseline names the transactions that made them, and the source may have used others before.
  UNION ALL SELECT oid::int8 - 0.5, format('DO $$ BEGIN WHILE pg_snapshot_xmax(pg_current_snapshot()) < %L LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$;', xmin)
  FROM pg_publication
  UNION ALL SELECT r.oid::int8 - 0.5, format('ALTER TABLE ONLY %s REPLICA IDENTITY FULL; COMMENT ON PUBLICATION %I IS %L;', prrelid::regclass,
    pubname, obj_description(p.oid)) FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
    JOIN pg_class c ON c.oid = prrelid WHERE relreplident = 'f' AND pubupdate
  UNION ALL SELECT r.oid::int8, format('ALTER PUBLICATION %I ADD TABLE ONLY %s;', pubname, prrelid::regclass)
  FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid ORDER BY 1`;

const engine = await startEngine();
const { store, storeServer } = engine;
const { server: upstream, systemIdentifier } = await startSampleUpstream();

const dump = (database: string) =>
  runProgram(storeServer.binary("pg_dump"), ["--no-owner", "--no-privileges", storeServer.url(database)]).then((sql) =>
    sql.replace(/^(--.*|\\(un)?restrict .*)\n+/gm, ""),
  );

async function reachTheMiddleOfWork(): Promise<void> {
  await storeServer.query("postgres", "CREATE ROLE app LOGIN");
  await storeServer.createDatabase(SOURCE, "OWNER app");
  await upstream.psql(SOURCE, TABLES, "app");
  const urls = { upstream_url: upstream.url(SOURCE, "app"), destination_url: storeServer.url(SOURCE, "app") };
  await createSource(store, { name: SOURCE, ...urls });
  await waitForSource(store, SOURCE, { timeout_seconds: 60 });
  await refreshTables(store, SOURCE, { tables: ["orders"] });
  await waitForSource(store, SOURCE, { timeout_seconds: 60 });

  await storeServer.psql(SOURCE, "ALTER TABLE stock ADD CONSTRAINT in_the_way CHECK (count >= 0)", "app");
  await upstream.psql(SOURCE, WRITES, "app");
  // Leaves room below the stored position, in which a new server can make the slot.
  await writeWalPast(upstream, "0/5000000");
  await waitForSource(store, SOURCE, { timeout_seconds: 60, tables: ["orders", "visits"] });
  await until("stock is held", async () =>
    (await getSource(store, SOURCE)).exports.some(({ status }) => status === "held"),
  );
}

async function writeSample(): Promise<void> {
  const [source] = await storeServer.query("postgres", "SELECT id, sealed_urls FROM tidemark_store.sources");
  const resealed = SAMPLE_SECRETS.seal(store.secrets.open(source.sealed_urls, source.id), source.id);
  const publications = (await upstream.query(SOURCE, PUBLICATIONS_SQL)).map(({ sql }) => `${sql}\n`).join("");
  const files = {
    "upstream.sql": TABLES + publications + WRITES,
    "destination.sql": await dump(SOURCE),
    "store.sql": (await dump("postgres"))
      .replace(source.sealed_urls, resealed)
      .replaceAll(systemIdentifier, SYSTEM_IDENTIFIER)
      .replaceAll(`\t${hostname()}\t`, "\tlocalhost\t"),
  };
  const [{ version }] = await storeServer.query(SOURCE, "SELECT version FROM tidemark.format");
  const folder = path.join(SAMPLES_FOLDER, sampleName(STORE_MIGRATIONS.length, version));
  await mkdir(folder, { recursive: true });
  for (const [name, sql] of Object.entries(files)) await writeFile(path.join(folder, name), sql);
  console.log(`Wrote ${path.relative(".", folder)}`);
}

try {
  await reachTheMiddleOfWork();
  await engine.restart(writeSample);
} finally {
  await engine.stop();
  await upstream.destroy();
}
