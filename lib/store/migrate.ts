import { readMigrationFiles } from "drizzle-orm/migrator";
import { drizzle } from "drizzle-orm/node-postgres";
import { migrate } from "drizzle-orm/node-postgres/migrator";
import type pg from "pg";
import { DefiniteError } from "../domain/problem";
import { withLock } from "./locks";
import { STORE_SCHEMA } from "./schema";
import type { Store } from "./store";

const MIGRATIONS_TABLE = "migrations";

/** Brings the store up to this version's schema. Several processes may do so at once. */
export async function migrateStore(store: Store, migrationsFolder: string): Promise<void> {
  const newestKnown = newestMigrationIn(migrationsFolder);
  await withLock(store, "migration", async (session) => {
    const newestApplied = await readNewestMigration(session);
    if (newestApplied > newestKnown)
      throw new DefiniteError({
        code: "store_too_new",
        message: "The store was written by a newer version of Tidemark. Nothing in it has been changed.",
        hint: "Upgrade Tidemark, or start it with another data directory or store.",
      });
    if (newestApplied === newestKnown) return;
    await migrate(drizzle({ client: session }), {
      migrationsFolder,
      migrationsSchema: STORE_SCHEMA,
      migrationsTable: MIGRATIONS_TABLE,
    });
  });
}

/** For a worker that runs apart from the web server, and so may be of another version. It never changes the schema. */
export async function checkStoreVersion(store: Store, migrationsFolder: string): Promise<void> {
  const session = await store.openSession();
  const newestApplied = await readNewestMigration(session).finally(() => session.end());
  const newestKnown = newestMigrationIn(migrationsFolder);
  if (newestApplied === newestKnown) return;
  throw new DefiniteError({
    code: newestApplied > newestKnown ? "store_too_new" : "store_unusable",
    message: newestApplied
      ? `The store is of ${newestApplied > newestKnown ? "a newer" : "an older"} version of Tidemark than this worker.`
      : "That database holds no Tidemark store.",
    hint: "Start the web server first, and give the worker the same version and the same --store-url.",
  });
}

function newestMigrationIn(migrationsFolder: string): number {
  return Math.max(...readMigrationFiles({ migrationsFolder }).map(({ folderMillis }) => folderMillis));
}

async function readNewestMigration(session: pg.Client): Promise<number> {
  const table = `${STORE_SCHEMA}.${MIGRATIONS_TABLE}`;
  const found = await session.query("SELECT WHERE to_regclass($1) IS NOT NULL", [table]);
  if (!found.rowCount) return 0;
  const { rows } = await session.query<{ newest: string | null }>(`SELECT max(created_at) AS newest FROM ${table}`);
  return Number(rows[0]?.newest);
}
