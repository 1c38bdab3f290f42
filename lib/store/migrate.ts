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
  const newestKnown = Math.max(...readMigrationFiles({ migrationsFolder }).map(({ folderMillis }) => folderMillis));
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

async function readNewestMigration(session: pg.Client): Promise<number> {
  const table = `${STORE_SCHEMA}.${MIGRATIONS_TABLE}`;
  const found = await session.query("SELECT WHERE to_regclass($1) IS NOT NULL", [table]);
  if (!found.rowCount) return 0;
  const { rows } = await session.query<{ newest: string | null }>(`SELECT max(created_at) AS newest FROM ${table}`);
  return Number(rows[0]?.newest);
}
