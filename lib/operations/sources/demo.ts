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
import { meansReadOnly, READ_ONLY, readReadOnlySetting, setReadOnly } from "../../postgres/read-only";
import { readSources } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { readMove } from "../jobs/read-move";
import { parseBody } from "../parse-body";

const LOCK_SECONDS_MAX = 120;
const LOCKER = "tidemark demo lock";
/** The database that rows flow to is read-only by default. */
const SESSION = { applicationName: "tidemark demo", settings: { search_path: "public", [READ_ONLY]: "off" } };

/** Null outside the demo. */
export function demoDatabases(): DemoDatabases | null {
  const { TIDEMARK_DEMO: databases } = process.env;
  return databases ? demoDatabasesSchema.parse(JSON.parse(databases)) : null;
}

/** The source of the shop's move that replicates now, and its two databases. */
interface Flow {
  source: string;
  upstream: string;
  destination: string;
  /** The source before it, which watches that destination for writes. */
  watcher: string | undefined;
}

async function readFlow(store: Store, { upstream, destination }: DemoDatabases): Promise<Flow | null> {
  const move = await store.read(async (db) => {
    const leg = (await readSources(db)).find(({ name, move }) => (move?.moveName ?? name) === DEMO_SOURCES.primary);
    return leg && readMove(db, leg);
  });
  if (!move?.flow || move.takes_writes === null) return null;
  const sides = move.flow.from === "old" ? { upstream, destination } : { upstream: destination, destination: upstream };
  return { source: move.flow.source, watcher: move.sources.at(-2), ...sides };
}

function flowing(flow: Flow | null): Flow {
  if (flow) return flow;
  throw new Refusal(409, {
    code: "demo_failed",
    message: "No rows flow between the shop's two databases now, so this would show nowhere.",
    hint: "If a cutover with a way back is running, wait for its end. Otherwise start the demo again.",
  });
}

/** A standby of a database that the move has left is read-only too, and its sequences trail its rows. */
async function reopenShop(promoted: Connection): Promise<void> {
  for (const table of ["customers", "orders"])
    await promoted.execute(`SELECT setval(pg_get_serial_sequence('${table}', 'id'), max(id)) FROM ${table}`);
  await setReadOnly(promoted, null);
}

const STUNTS: Record<DemoStunt, (flow: Flow | null, databases: DemoDatabases) => Promise<StuntOutcome>> = {
  async damage(flow) {
    const { source, destination, watcher } = flowing(flow);
    await Connection.using(destination, SESSION, (connection) =>
      connection.execute(`
        DELETE FROM products WHERE id % 4 = 0;
        INSERT INTO products SELECT least(min(id), 0) - 1, 'Stray row', '{}', 1, 0 FROM products`),
    );
    const alarm = watcher
      ? ` The source “${watcher}” raises its alarm too, since the move has left that database.`
      : "";
    return {
      source,
      message: `Deleted a quarter of public.products in the destination, and added a stray row. Drift shows within seconds, Verify names the rows, and Refresh repairs them.${alarm}`,
    };
  },

  async lock(flow) {
    const { source, destination } = flowing(flow);
    const connection = await Connection.open(destination, { ...SESSION, applicationName: LOCKER });
    try {
      await connection.execute("BEGIN; LOCK orders");
    } catch (error) {
      await connection.close();
      throw error;
    }
    setTimeout(() => void connection.close(), LOCK_SECONDS_MAX * 1000).unref();
    return {
      source,
      message: `Locked public.orders in the destination, for ${LOCK_SECONDS_MAX / 60} minutes at most. Its line stands still while the others go on. Unlock it to see it catch up.`,
    };
  },

  async unlock(flow, { upstream, destination }) {
    for (const url of [upstream, destination])
      await Connection.using(url, SESSION, (connection) =>
        connection.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1", [
          LOCKER,
        ]),
      );
    return {
      source: flow?.source ?? null,
      message: "Unlocked public.orders. It catches up by itself from the changes that were parked for it.",
    };
  },

  alter: (flow) =>
    Connection.using(flowing(flow).upstream, SESSION, async (connection) => {
      const { column } = await connection.row<{ column: string }>(
        "SELECT 'points_' || count(*) + 1 AS column FROM pg_attribute WHERE attrelid = 'customers'::regclass AND attname ~ '^points_'",
      );
      await connection.execute(`ALTER TABLE customers ADD ${quoteIdentifier(column)} integer NOT NULL DEFAULT 100`);
      return {
        source: flowing(flow).source,
        message: `Added the column ${column} to public.customers upstream. The destination follows with no copy; the chart gets a mark, and Events tells of it.`,
      };
    }),

  promote: (_, { standby }) =>
    Connection.using(standby, SESSION, async (connection) => {
      const promoted = await connection.execute("SELECT pg_promote() WHERE pg_is_in_recovery()");
      if (promoted && meansReadOnly(await readReadOnlySetting(connection))) await reopenShop(connection);
      return {
        source: DEMO_SOURCES.standby,
        message: promoted
          ? `Promoted the standby. The source “${DEMO_SOURCES.standby}”, which reads from it, stops and says why; press Recover to continue with no copy.`
          : "The standby is a primary already. Start the demo again for a new one.",
      };
    }),
};

export async function performStunt(store: Store, name: unknown): Promise<StuntOutcome> {
  const stunt = parseBody(demoStuntSchema, name);
  const databases = demoDatabases();
  if (!databases)
    throw new Refusal(404, {
      code: "no_demo",
      message: "This Tidemark is not the demo.",
      hint: "Start it with `npm run demo`.",
    });
  const flow = await readFlow(store, databases);
  try {
    return await STUNTS[stunt](flow, databases);
  } catch (error) {
    if (error instanceof Refusal) throw error;
    const hint = "Wait for the first copy or an earlier lock to end, and press again.";
    throw new Refusal(
      409,
      { code: "demo_failed", message: `The demo's database refused: ${messageOf(error)}`, hint },
      { cause: error },
    );
  }
}
