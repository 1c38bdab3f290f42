import { DefiniteError } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { SQLSTATE } from "../../postgres/sqlstate";
import { revokeDefaultGrantsSql, withoutDefaultGrants } from "../../schema/ddl/default-grants";
import { RELEASE_PAST_COLUMNS_SQL, SEQUENCE_SCHEMA_SQL } from "../sequence-schema";
import { LIFTED_SCHEMA_SQL } from "../way-back/lifted";
import { WRITE_REFUSALS_SCHEMA_SQL } from "../write-refusal";
import { COPIES_SCHEMA_SQL } from "./copies";
import { ENUM_LABELS_SCHEMA_SQL } from "./enum-labels";
import { migrateExportsToVersion5 } from "./exports-to-version-5";
import { KEY_NOTES_SCHEMA_SQL } from "./key-notes";
import { FLUSHES_SCHEMA_SQL } from "./progress";
import { SWITCHES_SCHEMA_SQL } from "./seal";

/** The oldest that was released. */
export const OLDEST_VERSION = 4;

/** The schema of the oldest version. It never changes. */
const OLDEST_SCHEMA_SQL = [
  `CREATE TABLE tidemark.sources (
     id uuid PRIMARY KEY,
     name text NOT NULL,
     epoch uuid NOT NULL,
     generation int NOT NULL DEFAULT 0,
     position pg_lsn NOT NULL DEFAULT '0/0',
     last_commit jsonb,
     publication_oids oid[] NOT NULL DEFAULT '{}'
   ) WITH (fillfactor = 10);

   CREATE TABLE tidemark.exports (
     id uuid PRIMARY KEY,
     source_id uuid NOT NULL REFERENCES tidemark.sources ON DELETE CASCADE,
     schema_name text NOT NULL,
     table_name text NOT NULL,
     loaded boolean NOT NULL,
     state json NOT NULL,
     baseline json
   );
   CREATE UNIQUE INDEX table_belongs_to_one_source ON tidemark.exports (schema_name, table_name) WHERE loaded;

   CREATE TABLE tidemark.parked (
     export_id uuid NOT NULL REFERENCES tidemark.exports ON DELETE CASCADE,
     sequence bigint GENERATED ALWAYS AS IDENTITY,
     first_commit pg_lsn NOT NULL,
     last_commit pg_lsn NOT NULL,
     changes bytea NOT NULL,
     PRIMARY KEY (export_id, sequence)
   );
   ALTER TABLE tidemark.parked ALTER changes SET STORAGE EXTERNAL;

   CREATE FUNCTION tidemark.advance(source uuid, worker uuid, previous pg_lsn, reached pg_lsn, newest_commit jsonb)
   RETURNS void LANGUAGE plpgsql AS $$
   BEGIN
     UPDATE tidemark.sources SET position = reached, last_commit = coalesce(newest_commit, last_commit)
     WHERE id = source AND epoch = worker AND position = previous;
     IF NOT FOUND THEN
       RAISE 'another worker has taken this source over' USING ERRCODE = '${SQLSTATE.fenced}';
     END IF;
   END $$;

   -- DELETE is right for readers at every isolation level and blocks none, so TRUNCATE is kept for large tables.
   CREATE FUNCTION tidemark.empty_table(target regclass) RETURNS void LANGUAGE plpgsql AS $$
   DECLARE
     scope text := (SELECT CASE relkind WHEN 'p' THEN '' ELSE 'ONLY' END FROM pg_class WHERE oid = target);
   BEGIN
     IF pg_table_size(target) > 64 * 1024 * 1024 THEN
       BEGIN
         EXECUTE format('TRUNCATE %s %s', scope, target);
         RETURN;
       EXCEPTION WHEN feature_not_supported OR insufficient_privilege OR lock_not_available OR object_in_use THEN
       END;
     END IF;
     EXECUTE format('DELETE FROM %s %s', scope, target);
   END $$;`,
  SEQUENCE_SCHEMA_SQL,
  `CREATE TABLE tidemark.approvals (
     source_id uuid REFERENCES tidemark.sources ON DELETE CASCADE,
     id text,
     PRIMARY KEY (source_id, id)
   )`,
];

/** Each takes the `tidemark` schema from one version to the next, from the oldest on. Released ones never change. */
const MIGRATIONS: ((connection: Connection) => Promise<void>)[] = [
  async (connection) => {
    const tables = [
      ENUM_LABELS_SCHEMA_SQL,
      WRITE_REFUSALS_SCHEMA_SQL,
      LIFTED_SCHEMA_SQL,
      SWITCHES_SCHEMA_SQL,
      COPIES_SCHEMA_SQL,
      KEY_NOTES_SCHEMA_SQL,
      FLUSHES_SCHEMA_SQL,
    ];
    await connection.execute(
      withoutDefaultGrants(
        connection,
        [revokeDefaultGrantsSql("tidemark"), RELEASE_PAST_COLUMNS_SQL, ...tables].join(";\n"),
      ),
    );
    await migrateExportsToVersion5(connection);
  },
];

export const SCHEMA_VERSION = OLDEST_VERSION + MIGRATIONS.length;

/** Null where there is no such schema. Whoever reads or writes it asks this first, so a newer one is left untouched. */
async function readVersion(connection: Connection): Promise<number | null> {
  const found = await connection.execute(
    `SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
     WHERE n.nspname = 'tidemark' AND c.relname = 'format'`,
  );
  if (found === 0) return null;
  const { version } = await connection.row<{ version: number }>("SELECT version FROM tidemark.format");
  if (version < OLDEST_VERSION)
    throw new DefiniteError({
      code: "destination_format_older",
      message: `The destination's tidemark schema has version ${version}, which no release has written.`,
      hint: "Delete the source with force, drop that schema, and create the source again with existing_rows set to merge. Nothing was changed.",
    });
  if (version <= SCHEMA_VERSION) return version;
  throw new DefiniteError({
    code: "destination_format_newer",
    message: `The destination's tidemark schema has version ${version}; this release knows up to ${SCHEMA_VERSION}.`,
    hint: "Run the newer release of Tidemark that wrote it. Nothing was changed.",
  });
}

/** Throws if this release cannot read it. */
export async function hasProgressSchema(connection: Connection): Promise<boolean> {
  return (await readVersion(connection)) !== null;
}

export const LOCK_SCHEMA_SQL =
  "SET LOCAL lock_timeout = '30s'; SELECT pg_advisory_xact_lock(hashtext('tidemark schema'))";

export async function migrateProgressSchema(connection: Connection, wanted = SCHEMA_VERSION): Promise<void> {
  await connection.transaction(async () => {
    await connection.execute(LOCK_SCHEMA_SQL);
    const version = await readVersion(connection);
    if (version === null) {
      // Asked first, because CREATE SCHEMA IF NOT EXISTS needs its privilege even where the schema exists.
      if (!(await connection.execute("SELECT FROM pg_namespace WHERE nspname = 'tidemark'")))
        await connection.execute(withoutDefaultGrants(connection, "CREATE SCHEMA tidemark"));
      await connection.execute(withoutDefaultGrants(connection, "CREATE TABLE tidemark.format AS SELECT 0 AS version"));
      // The destination may itself be published, and an update there needs an identity.
      await connection.execute("ALTER TABLE tidemark.format REPLICA IDENTITY FULL");
      for (const sql of OLDEST_SCHEMA_SQL) await connection.execute(withoutDefaultGrants(connection, sql));
    }
    for (const migrate of MIGRATIONS.slice((version ?? OLDEST_VERSION) - OLDEST_VERSION, wanted - OLDEST_VERSION))
      await migrate(connection);
    if (version !== wanted) await connection.execute("UPDATE tidemark.format SET version = $1", [wanted]);
  });
}
