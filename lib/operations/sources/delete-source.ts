import * as z from "zod";
import { removeFromDestination, type Removal } from "../../destination/progress/cleanup";
import { hasProgressSchema } from "../../destination/progress/schema";
import { upstreamObjectNames } from "../../domain/names";
import { messageOf, Refusal } from "../../domain/problem";
import type { Definition } from "../../domain/source/definition";
import { isReverse, reversed } from "../../domain/source/move";
import type { DeletionView } from "../../domain/views/view";
import { allowWritesSql } from "../../postgres/read-only";
import { readCutoverState } from "../../store/jobs/verify-cutover";
import { readWritersStop } from "../../store/jobs/writers-stop";
import { insertEvents } from "../../store/sources/events";
import { changeSource, forgetSource, isWorkerWanted, relaunch, type SourceRow } from "../../store/sources/sources";
import type { Store } from "../../store/store";
import { listForeignPublications, removeFromUpstream } from "../../upstream/cleanup";
import { audit } from "../access/audit";
import { liftWritersStop } from "../jobs/allow-upstream-writes";
import { recordLeftovers } from "../leftovers/record-leftovers";
import { parseBody } from "../parse-body";
import { listOf } from "../wording";
import { awaitWorkerStop } from "./await-worker";
import { RequestConnections } from "./connections/request-connections";
import { definitionOf, refuseIfCuttingOver, refuseIfPoolersPaused, refuseIfReversed, withSource } from "./find-source";

const flagSchema = z.union([z.boolean(), z.stringbool()]).default(false);

export const requestSchema = z.strictObject({
  force: flagSchema,
  allow_writes: flagSchema.describe("Also undoes `stop_writers`. Otherwise the upstream stays read-only."),
});

/** The source is forgotten last, in the write that records what it leaves: a slot keeps WAL. The copied tables stay. */
export async function deleteSource(store: Store, name: string, body?: unknown): Promise<DeletionView> {
  const { force, allow_writes } = parseBody(requestSchema, body);
  return withSource(store, name, async (source) => {
    if (!force) await store.read((db) => refuseIfCuttingOver(db, source.id));
    if (!force) await store.read((db) => refuseIfPoolersPaused(db, source.id));
    if (allow_writes) await store.read((db) => refuseIfReversed(db, source));
    if (!force) await refuseIfBoundToFail(definitionOf(store, source), source.slot);
    await store.write((db) => changeSource(db, source.id, { intent: "delete" }));
    const stopped = await awaitWorkerStop(store, source.id);
    const { left, unrestored = [] } =
      stopped || force
        ? await cleanUp(store, source, force, allow_writes)
        : { left: ["everything, as its worker has not stopped"] };

    if (left.length > 0 && !force) {
      const refusal = incomplete(`The source could not be deleted. Still there: ${left.join("; ")}`);
      await store.write(async (db) => {
        await changeSource(db, source.id, { intent: source.intent, ...(isWorkerWanted(source) ? relaunch() : {}) });
        await insertEvents(db, source.id, [{ level: "warning", code: refusal.problem.code, message: refusal.message }]);
      });
      throw refusal;
    }
    const isReadOnly = (await store.read((db) => readWritersStop(db, source.id))) !== null;
    const { database } = source.definition.primary ?? source.definition.upstream;
    await store.write(async (db) => {
      await recordLeftovers(store, db, source, [...left, ...unrestored]);
      await forgetSource(db, source.id);
    });
    audit(`deleted the source ${name}`);
    return {
      deleted: name,
      left: [...left, ...unrestored],
      ...(isReadOnly && { upstream_read_only: { sql: allowWritesSql(database) } }),
      ...(isReverse(source.move) &&
        source.cutoverStage === null && {
          destination_read_only: { sql: allowWritesSql(source.definition.destination.database) },
        }),
      ...(source.savedRows.length > 0 && { saved_rows: source.savedRows }),
    };
  });
}

function incomplete(message: string): Refusal {
  return new Refusal(409, {
    code: "cleanup_failed",
    message,
    hint: "Mend the cause and delete it again. Or delete it with force, and remove by hand what that leaves: a slot keeps WAL for ever.",
  });
}

/** What can be known beforehand, so that a refusal leaves the source as it was. */
async function refuseIfBoundToFail(definition: Definition, slot: string): Promise<void> {
  try {
    await RequestConnections.using(definition, async (servers) => {
      const [, destination] = await Promise.all([servers.open("upstream"), servers.open("destination")]);
      // For its refusal of a newer one.
      await hasProgressSchema(destination.connection);
      const publisher = await servers.publisher();
      if (!publisher || definition.publication !== null) return;
      const foreign = await listForeignPublications(publisher.connection, slot);
      if (foreign.length > 0)
        throw incomplete(`The role ${publisher.sqlRole} may not drop the publication ${listOf(foreign)}.`);
    });
  } catch (error) {
    throw error instanceof Refusal ? incomplete(`Nothing was deleted. ${error.message}`) : error;
  }
}

function ownPublications(slot: string): string[] {
  const { insertsPublication, updatesPublication } = upstreamObjectNames(slot);
  return [insertsPublication, updatesPublication];
}

/** A standby that has been promoted holds the publications itself, and its old primary is probably gone. */
async function withCurrentPrimary(definition: Definition): Promise<Definition> {
  if (definition.primary_url === null || definition.horizon_guard === "persistent") return definition;
  const upstream = await RequestConnections.using(definition, (servers) => servers.open("upstream")).catch(() => null);
  return upstream?.isStandby === false ? { ...definition, primary_url: null } : definition;
}

/** Writes are allowed first, so that a failure there leaves the source whole. Gives what is left. */
async function cleanUp(store: Store, source: SourceRow, force: boolean, allowsWrites: boolean): Promise<Removal> {
  try {
    if (allowsWrites) await liftWritersStop(store, source);
  } catch (error) {
    if (!force) return { left: [`everything, as the upstream's writes could not be allowed: ${messageOf(error)}`] };
  }
  return removeTraces(store, source, force);
}

/** Gives what is left. Unless forced, the destination's progress stays as long as anything upstream does. */
async function removeTraces(store: Store, source: SourceRow, force: boolean): Promise<Removal> {
  const { id: sourceId, slot } = source;
  let definition: Definition;
  try {
    definition = await withCurrentPrimary(definitionOf(store, source));
  } catch (error) {
    const publications = source.definition.publication ? "" : `, the publications ${listOf(ownPublications(slot))}`;
    return { left: [`the slot ${slot}${publications} and the progress in the destination: ${messageOf(error)}`] };
  }
  const left = await removeCutoverTraces(store, source, definition);
  if (left.length > 0 && !force) return { left };
  left.push(...(await removeFromUpstream({ sourceId, slot, definition, force })).left);
  if (left.length > 0 && !force) return { left };
  const removal = await removeFromDestination({ sourceId, definition });
  return { ...removal, left: [...left, ...removal.left] };
}

/** Of a cutover that has not ended. */
async function removeCutoverTraces(store: Store, source: SourceRow, forward: Definition): Promise<string[]> {
  const { wayBack, pgbouncer } = await store.read((db) => readCutoverState(db, source.id));
  const left = pgbouncer?.hasPaused ? [`a pause of ${pgbouncer.database} in PgBouncer, which RESUME ends`] : [];
  if (!wayBack) return left;
  const own = { sourceId: wayBack.id, slot: wayBack.slot, definition: reversed(forward), force: true };
  left.push(...(await removeFromUpstream(own)).left);
  return [...left, ...(await removeFromDestination({ ...own, dropsSchema: true })).left];
}
