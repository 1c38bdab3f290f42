/** Servers are asked only while somebody reads the list, so a leftover costs nothing in between. */
import { once } from "node:events";
import { isDeepStrictEqual } from "node:util";
import { ProblemError } from "../../domain/problem";
import type { LeftoverListView, LeftoverView, Sighting, Trace } from "../../domain/views/leftover-view";
import { quoteIdentifiers, quoteLiteral } from "../../postgres/quote";
import {
  claimLooks,
  forgetLeftover,
  readLeftovers,
  writeSighting,
  type LeftoverRow,
} from "../../store/leftovers/leftovers";
import { readSources, type SourceRow } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { readStartTime } from "../../upstream/identity";
import { POSITION_SQL } from "../../upstream/position";
import { RequestConnections } from "../sources/connections/request-connections";
import { tracesOf } from "./traces";

const LOOK_EVERY_SECONDS = 10;
/** Within the time that a page waits for an answer. */
const ANSWER_MS_MAX = 3000;

const SIGHTING_SQL: Record<Trace["kind"], string> = {
  slot: `SELECT (${POSITION_SQL} - restart_lsn)::float8 AS bytes FROM pg_replication_slots
    WHERE slot_name = ANY ($1) AND coalesce(database = current_database(), true)`,
  publication: "SELECT NULL AS bytes FROM pg_publication WHERE pubname = ANY ($1)",
};

export async function listLeftovers(store: Store): Promise<LeftoverListView> {
  if ((await store.read(readLeftovers)).length === 0) return { leftovers: [] };
  const due = await store.write((db) => claimLooks(db, LOOK_EVERY_SECONDS));
  await Promise.all(due.map((leftover) => lookAgain(store, leftover)));
  const sources = await store.read(readSources);
  const rows = await store.read(readLeftovers);
  return { leftovers: rows.filter(({ trace }) => !trace || !isInUse(trace, sources)).map(viewOf) };
}

/**
 * A later source may have taken the name, or the address may lead to a source's new server, which the time of its start
 * tells. Nobody must be advised to drop that slot.
 */
function isInUse({ names, server }: Trace, sources: readonly SourceRow[], startedAt?: string): boolean {
  return sources.some((source) =>
    tracesOf(source).some(({ trace: used }) => {
      const isSameRun = startedAt !== undefined && startedAt === source.progress?.upstream.started_at;
      const isSameServer = isSameRun || (used.server.host === server.host && used.server.port === server.port);
      return isSameServer && used.server.database === server.database && isDeepStrictEqual(used.names, names);
    }),
  );
}

async function lookAgain(store: Store, { id, sourceName, trace }: LeftoverRow): Promise<void> {
  if (!trace) return;
  const signal = AbortSignal.timeout(ANSWER_MS_MAX);
  const unknown = (error: string): Sighting => ({ retained_wal_bytes: null, error });
  const look = async (): Promise<Sighting | null> => {
    const urls = { upstream_url: store.secrets.open(trace.sealedUrl, sourceName) };
    const read = async (servers: RequestConnections): Promise<Sighting | null> => {
      const { connection } = await servers.open("upstream");
      const [found] = await connection.rows<{ bytes: number | null }>(SIGHTING_SQL[trace.kind], [trace.names]);
      if (!found || isInUse(trace, await store.read(readSources), await readStartTime(connection))) return null;
      return { retained_wal_bytes: found.bytes, error: null };
    };
    return RequestConnections.using(urls, read, { signal, label: "server" });
  };
  // Connecting cannot be interrupted.
  const silence = once(signal, "abort").then(() => unknown(`no answer within ${ANSWER_MS_MAX / 1000} s`));
  const sighting = await Promise.race([silence, look()]).catch((error: unknown) => {
    if (error instanceof ProblemError) return unknown(error.message);
    throw error;
  });
  await store.write<unknown>((db) => (sighting ? writeSighting(db, id, sighting) : forgetLeftover(db, id)));
}

function removalSql({ kind, names }: Trace): string {
  return kind === "slot"
    ? names.map((name) => `SELECT pg_drop_replication_slot(${quoteLiteral(name)});`).join("\n")
    : `-- The comment lists the tables whose replica identity is yours to put back.
SELECT obj_description(oid, 'pg_publication') FROM pg_publication WHERE pubname IN (${names.map(quoteLiteral).join(", ")});
DROP PUBLICATION IF EXISTS ${quoteIdentifiers(names)};`;
}

function viewOf({ id, sourceName, createdAt, items, trace, sighting }: LeftoverRow): LeftoverView {
  return {
    id,
    source: sourceName,
    since: createdAt.toISOString(),
    items,
    trace: trace && { kind: trace.kind, names: trace.names, server: trace.server },
    sql: trace && removalSql(trace),
    sighting,
  };
}
