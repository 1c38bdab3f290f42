import { eq, getTableColumns, sql } from "drizzle-orm";
import type { PgUpdateSetSource } from "drizzle-orm/pg-core";
import type { Definition } from "../../domain/source/definition";
import type { DefinitionView } from "../../domain/views/view";
import { notifyChange } from "../notifications";
import { STORE_SCHEMA, sources } from "../schema";
import type { Database, Store } from "../store";

export type ConnectionUrls = Pick<Definition, "upstream_url" | "destination_url" | "primary_url">;
export type SourceRowUpdate = PgUpdateSetSource<typeof sources>;
export type SourceRow = typeof sources.$inferSelect & { workerQuietSeconds: number };

/** A worker reports at least every two seconds. One that has not for this long is not taken to be running. */
export const WORKER_SILENT_SECONDS = 10;

/** By the store's clock alone: workers may run on other machines. */
export const workerQuietSeconds = sql<number>`extract(epoch FROM clock_timestamp() - ${sources.workerSeenAt})::float8`;

const wholeRow = { ...getTableColumns(sources), workerQuietSeconds };

/** The columns that are small whatever the number of tables, for those who poll. */
const stateColumns = {
  intent: sources.intent,
  status: sources.status,
  cutoverStage: sources.cutoverStage,
  error: sources.error,
  progress: sources.progress,
  generation: sources.generation,
  syncCompleted: sources.syncCompleted,
  tableTally: sources.tableTally,
  workerStatus: sources.workerStatus,
  workerQuietSeconds,
};

export type SourceState = Pick<SourceRow, keyof typeof stateColumns>;

export function sealUrls(store: Store, sourceId: string, urls: ConnectionUrls): string {
  const { upstream_url, destination_url, primary_url } = urls;
  return store.secrets.seal(JSON.stringify({ upstream_url, destination_url, primary_url }), sourceId);
}

export function withoutUrls(
  definition: Definition,
  endpoints: Pick<DefinitionView, "upstream" | "destination" | "primary">,
): DefinitionView {
  const { upstream_url: _upstream, destination_url: _destination, primary_url: _primary, ...settings } = definition;
  return { ...settings, upstream: endpoints.upstream, destination: endpoints.destination, primary: endpoints.primary };
}

export function withUrls(definition: DefinitionView, urls: ConnectionUrls): Definition {
  const { upstream: _upstream, destination: _destination, primary: _primary, ...settings } = definition;
  return { ...settings, ...urls };
}

export function unsealDefinition(store: Store, source: SourceRow): Definition {
  return withUrls(source.definition, JSON.parse(store.secrets.open(source.sealedUrls, source.id)) as ConnectionUrls);
}

export async function readSourceByName(db: Database, name: string): Promise<SourceRow | undefined> {
  return (await db.select(wholeRow).from(sources).where(eq(sources.name, name)))[0];
}

export async function readSourceById(db: Database, id: string): Promise<SourceRow | undefined> {
  return (await db.select(wholeRow).from(sources).where(eq(sources.id, id)))[0];
}

export async function readSourceState(db: Database, id: string): Promise<SourceState | undefined> {
  return (await db.select(stateColumns).from(sources).where(eq(sources.id, id)))[0];
}

export function readSources(db: Database, only?: { destinationKey: string }): Promise<SourceRow[]> {
  return db
    .select(wholeRow)
    .from(sources)
    .where(only && eq(sources.destinationKey, only.destinationKey))
    .orderBy(sources.name);
}

export function readNamesAndSlots(db: Database): Promise<{ name: string; slot: string }[]> {
  return db.select({ name: sources.name, slot: sources.slot }).from(sources);
}

export async function insertSource(db: Database, source: typeof sources.$inferInsert): Promise<void> {
  await db.insert(sources).values(source);
  await notifyChange(db, source.id);
}

/** Writes what is wanted of a source, and tells its worker and the supervisor. */
export async function changeSource(db: Database, id: string, changes: SourceRowUpdate): Promise<void> {
  await db.update(sources).set(changes).where(eq(sources.id, id));
  await notifyChange(db, id);
}

/** The changes that replace a source's worker, and give a failed source another try. */
export function relaunch(): SourceRowUpdate {
  return {
    launchRevision: sql`${sources.launchRevision} + 1`,
    status: "starting",
    error: null,
    // The new time must not make a silent worker look alive.
    workerStatus: sql`CASE WHEN ${workerQuietSeconds} < ${WORKER_SILENT_SECONDS} THEN ${sources.workerStatus} ELSE 'stopped' END`,
    workerSeenAt: sql`now()`,
  };
}

/** Asks the worker to read the upstream's catalog and position now. Gives the number that its report will carry. */
export async function requestSync(db: Database, id: string): Promise<number | undefined> {
  const [source] = await db
    .update(sources)
    .set({ syncRequested: sql`${sources.syncRequested} + 1` })
    .where(eq(sources.id, id))
    .returning({ sync: sources.syncRequested });
  await notifyChange(db, id);
  return source?.sync;
}

/** Its exports, samples, events and jobs go with it. */
export async function forgetSource(db: Database, id: string): Promise<void> {
  await db.delete(sources).where(eq(sources.id, id));
  await notifyChange(db, id);
}

export function isWorkerAlive(source: Pick<SourceState, "workerStatus" | "workerQuietSeconds">): boolean {
  const launched = source.workerStatus === "starting" || source.workerStatus === "ready";
  return launched && source.workerQuietSeconds < WORKER_SILENT_SECONDS;
}

/** A source that has been cut over keeps its worker, which watches the upstream for writes. */
export function isWorkerWanted({ intent, status }: Pick<SourceState, "intent" | "status">): boolean {
  return intent === "run" && status !== "failed";
}

/** Differs once the source's row has been written. It costs far less than reading the row. */
export async function readSourceVersion(store: Store, id: string): Promise<string | null> {
  const text = `SELECT xmin::text AS version FROM ${STORE_SCHEMA}.sources WHERE id = $1`;
  const [row] = await store.runPrepared<{ version: string }>({ name: "source_version", text, values: [id] });
  return row?.version ?? null;
}
