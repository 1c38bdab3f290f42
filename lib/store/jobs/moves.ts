/** What ties the sources of a move together. */
import { eq, or, sql } from "drizzle-orm";
import type { ReverseSeed } from "../../domain/jobs/cutover";
import { chooseLegName, reversed, revisionOf, type MoveLeg } from "../../domain/source/move";
import type { DefinitionView } from "../../domain/views/view";
import { lockClaims } from "../locks";
import { sources } from "../schema";
import { insertEvents } from "../sources/events";
import {
  changeSource,
  insertSource,
  readNamesAndSlots,
  readSourceById,
  sealUrls,
  unsealDefinition,
  type SourceRow,
} from "../sources/sources";
import type { Database, Store } from "../store";
import { readCutoverState, saveMigrationProgress } from "./verify-cutover";

const FIRST_SYNC = 1;

/** Those that have not been deleted, the first leg first. */
export async function readLegs(db: Database, { id, move }: Pick<SourceRow, "id" | "move">): Promise<SourceRow[]> {
  const ids = await db
    .select({ id: sources.id })
    .from(sources)
    .where(or(eq(sources.id, id), sql`${sources.move} ->> 'moveId' = ${move?.moveId ?? id}`));
  const legs: SourceRow[] = [];
  for (const one of ids) legs.push(...[(await readSourceById(db, one.id)) ?? []].flat());
  return legs.sort((a, b) => (a.move?.leg ?? 0) - (b.move?.leg ?? 0));
}

/** Tells the leg before this source how far its cutover has come. */
export async function noteWayBack(db: Database, sourceId: string, wayBack: MoveLeg["wayBack"]): Promise<void> {
  const [former] = await db
    .select({ id: sources.id, move: sources.move })
    .from(sources)
    .where(sql`${sources.move} ->> 'reverseId' = ${sourceId}`);
  if (!former?.move || former.move.wayBack === "returned" || former.move.wayBack === wayBack) return;
  await changeSource(db, former.id, { move: { ...former.move, wayBack } });
  if (wayBack === "returned")
    await saveMigrationProgress(db, former.id, { state: { writersStopped: null, pgbouncer: null } });
}

/** Whether the leg after this source is sealed, and has yet to let the writers in. */
export async function isReturnUnderWay(db: Database, sourceId: string): Promise<boolean> {
  const reverseId = (await readSourceById(db, sourceId))?.move?.reverseId;
  return Boolean(reverseId && (await readSourceById(db, reverseId))?.cutoverStage === "sealed");
}

export async function sealInStore(db: Database, sourceId: string): Promise<void> {
  await saveMigrationProgress(db, sourceId, { stage: "sealed" });
  await noteWayBack(db, sourceId, "returned");
}

/** It holds no change back for approval and halts for no table: nobody reads the old database, and its slot would grow. */
function reverseDefinition({ definition }: SourceRow, name: string, seed: ReverseSeed): DefinitionView {
  return {
    ...definition,
    name,
    upstream: definition.destination,
    destination: definition.primary ?? definition.upstream,
    primary: null,
    publication: null,
    existing_rows: "refuse",
    keyless_tables: seed.keylessTables,
    destination_writes: "refused",
    on_table_trouble: "isolate",
    schema_changes: "follow",
    sequences: "follow",
    horizon_guard: "off",
  };
}

/** Gives its name, or null if the cutover has none. May be repeated. */
export async function insertReverseSource(store: Store, db: Database, sourceId: string): Promise<string | null> {
  const source = await readSourceById(db, sourceId);
  const { wayBack } = await readCutoverState(db, sourceId);
  if (source?.move?.reverseId) return (await readSourceById(db, source.move.reverseId))?.name ?? null;
  if (!source || !wayBack?.seed || wayBack.startsAt === null) return null;
  const { id, slot, seed, startsAt } = wayBack;
  const former: MoveLeg = source.move ?? {
    moveId: sourceId,
    moveName: source.name,
    leg: 0,
    start: null,
    reverseId: null,
    wayBack: null,
  };
  const leg = former.leg + 1;
  await lockClaims(db);
  const name = chooseLegName(
    former.moveName,
    leg,
    (await readNamesAndSlots(db)).map((other) => other.name),
  );
  const start = { position: startsAt, checks: seed.checks, formerSlot: source.slot };
  await insertSource(db, {
    id,
    name,
    slot,
    definition: reverseDefinition(source, name, seed),
    sealedUrls: sealUrls(store, id, reversed(unsealDefinition(store, source))),
    tableChoices: seed.tableChoices,
    choiceRevision: revisionOf(seed.tableChoices),
    upstreamIdentity: seed.identity,
    destinationKey: seed.destinationKey,
    syncRequested: FIRST_SYNC,
    announcement: { sync: FIRST_SYNC, added: seed.tables, removed: [] },
    move: { ...former, leg, start, reverseId: null, wayBack: null },
  });
  const message = `The cutover of ${source.name} created the source, as its way back.`;
  await insertEvents(db, id, [{ level: "info", code: "source_created", message }]);
  await changeSource(db, sourceId, { move: { ...former, reverseId: id } });
  await saveMigrationProgress(db, sourceId, { state: { wayBack: null } });
  return name;
}

/** What was carried to the new database, the cutover back may remove from the old as if it had made it. */
export async function markMadeForReverse(db: Database, sourceId: string, carriedMarks: string[]): Promise<void> {
  const reverseId = (await readSourceById(db, sourceId))?.move?.reverseId;
  if (reverseId) await saveMigrationProgress(db, reverseId, { carriedMarks });
}
