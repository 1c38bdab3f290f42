/** The demo's buttons. They act only on the throw-away databases that `tidemark demo` started. */
import {
  DEMO_SOURCES,
  demoDatabasesSchema,
  demoStuntSchema,
  type DemoDatabases,
  type DemoStunt,
  type StuntOutcome,
} from "../../domain/demo";
import { messageOf, Refusal } from "../../domain/problem";
import { Connection } from "../../postgres/connection";
import { quoteIdentifier } from "../../postgres/quote";
import { parseBody } from "../parse-body";

const LOCK_SECONDS_MAX = 120;
const LOCKER = "tidemark demo lock";
const SESSION = { applicationName: "tidemark demo", settings: { search_path: "public" } };

/** Null outside the demo. */
export function demoDatabases(): DemoDatabases | null {
  const { TIDEMARK_DEMO: databases } = process.env;
  return databases ? demoDatabasesSchema.parse(JSON.parse(databases)) : null;
}

const STUNTS: Record<DemoStunt, (databases: DemoDatabases) => Promise<StuntOutcome>> = {
  async damage({ destination }) {
    await Connection.using(destination, SESSION, (connection) =>
      connection.execute(`
        DELETE FROM products WHERE id % 4 = 0;
        INSERT INTO products SELECT least(min(id), 0) - 1, 'Stray row', '{}', 1, 0 FROM products`),
    );
    return {
      source: DEMO_SOURCES.primary,
      message:
        "Deleted a quarter of public.products in the destination, and added a stray row. Drift shows within seconds, Verify names the rows, and Refresh repairs them.",
    };
  },

  async lock({ destination }) {
    const connection = await Connection.open(destination, { ...SESSION, applicationName: LOCKER });
    try {
      await connection.execute("BEGIN; LOCK orders");
    } catch (error) {
      await connection.close();
      throw error;
    }
    setTimeout(() => void connection.close(), LOCK_SECONDS_MAX * 1000).unref();
    return {
      source: DEMO_SOURCES.primary,
      message: `Locked public.orders in the destination, for ${LOCK_SECONDS_MAX / 60} minutes at most. Its line stands still while the others go on. Unlock it to see it catch up.`,
    };
  },

  async unlock({ destination }) {
    await Connection.using(destination, SESSION, (connection) =>
      connection.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1", [
        LOCKER,
      ]),
    );
    return {
      source: DEMO_SOURCES.primary,
      message: "Unlocked public.orders. It catches up by itself from the changes that were parked for it.",
    };
  },

  alter: ({ upstream }) =>
    Connection.using(upstream, SESSION, async (connection) => {
      const { column } = await connection.row<{ column: string }>(
        "SELECT 'points_' || count(*) + 1 AS column FROM pg_attribute WHERE attrelid = 'customers'::regclass AND attname ~ '^points_'",
      );
      await connection.execute(`ALTER TABLE customers ADD ${quoteIdentifier(column)} integer NOT NULL DEFAULT 100`);
      return {
        source: DEMO_SOURCES.primary,
        message: `Added the column ${column} to public.customers upstream. The destination follows with no copy; the chart gets a mark, and Events tells of it.`,
      };
    }),

  promote: ({ standby }) =>
    Connection.using(standby, SESSION, async (connection) => {
      const promoted = await connection.execute("SELECT pg_promote() WHERE pg_is_in_recovery()");
      return {
        source: DEMO_SOURCES.standby,
        message: promoted
          ? `Promoted the standby. The source “${DEMO_SOURCES.standby}”, which reads from it, stops and says why; press Recover to continue with no copy.`
          : "The standby is a primary already. Start the demo again for a new one.",
      };
    }),
};

export async function performStunt(name: unknown): Promise<StuntOutcome> {
  const stunt = parseBody(demoStuntSchema, name);
  const databases = demoDatabases();
  if (!databases)
    throw new Refusal(404, {
      code: "no_demo",
      message: "This Tidemark is not the demo.",
      hint: "Start it with `npm run demo`.",
    });
  try {
    return await STUNTS[stunt](databases);
  } catch (error) {
    const hint = "Wait for the first copy or an earlier lock to end, and press again.";
    throw new Refusal(
      409,
      { code: "demo_failed", message: `The demo's database refused: ${messageOf(error)}`, hint },
      { cause: error },
    );
  }
}
