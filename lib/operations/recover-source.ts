/**
 * A recovery is one write to the store: the upstream's new identity and, for a new copy, the next generation. The worker
 * does the rest, and proves again at each connection that it can go on. What the old servers hold is removed last.
 */
import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { definitionSchema, type Definition } from "../domain/definition";
import { Refusal } from "../domain/problem";
import type { RecoveryView } from "../domain/standby-view";
import { insertEvents } from "../store/events";
import { readExports } from "../store/exports";
import {
  changeSource,
  isWorkerWanted,
  relaunch,
  sealUrls,
  type SourceRowUpdate,
  type SourceRow,
} from "../store/sources";
import type { Database, Store } from "../store/store";
import { removeGuard, removePublications, removeSlot } from "../upstream/cleanup";
import { isSameServer } from "./preflight/moved-addresses";
import { assessRecovery, type Assessment } from "./recovery/assess";
import { awaitWorkerStop } from "./support/await-worker";
import { definitionOf, findSource, refuseIfCutOver, refuseIfCuttingOver, withSource } from "./support/find-source";
import { parseBody } from "./support/parse-body";
import { Servers } from "./support/servers";

const address = definitionSchema.shape.upstream_url;

export const requestSchema = z.strictObject({
  upstream_url: address.optional(),
  primary_url: address.nullable().optional(),
  dry_run: z.boolean().default(false),
  expected_method: z.enum(["continue", "resnapshot"]).optional(),
});

type Request = z.output<typeof requestSchema>;

export async function recoverSource(store: Store, name: string, body?: unknown): Promise<RecoveryView> {
  const request = parseBody(requestSchema, body);
  return withSource(store, name, async (source) => {
    refuseIfCutOver(source);
    // Before the worker is stopped. No cutover can start later: that request needs the source's lock too.
    if (!request.dry_run) await store.read((db) => refuseIfCuttingOver(db, source.id));
    const before = definitionOf(store, source);
    const first = await assess(source, before, request);
    const isUnchanged = isDeepStrictEqual([first.definition, first.identity], [before, source.upstreamIdentity]);
    const isWell = first.method === "continue" && isUnchanged && source.intent === "run" && source.status === "running";
    if (request.dry_run || isWell) return { method: first.method, reason: first.reason, left: [] };

    const assessment = await whileStopped(store, source, async () => {
      // The worker may have gone further since the first look.
      const stopped = await store.read((db) => findSource(db, name));
      const final = isWorkerWanted(source) ? await assess(stopped, before, request) : first;
      await store.write((db) => record(store, db, stopped, final));
      return final;
    });
    const left = await removeOldTraces(source, before, assessment);
    if (left.length > 0) {
      const message = `Left on the old servers: ${left.join("; ")}. If they come back, drop these by hand.`;
      await store.write((db) => insertEvents(db, source.id, [{ level: "warning", code: "cleanup_failed", message }]));
    }
    return { method: assessment.method, reason: assessment.reason, left };
  });
}

async function assess(source: SourceRow, before: Definition, request: Request): Promise<Assessment> {
  const { upstream_url, primary_url, expected_method } = request;
  const assessment = await assessRecovery(source, before, {
    ...(upstream_url !== undefined && { upstream_url }),
    ...(primary_url !== undefined && { primary_url }),
  });
  if (expected_method === undefined || expected_method === assessment.method) return assessment;
  throw new Refusal(409, {
    code: "method_changed",
    message: `The recovery would ${assessment.method}, and not ${expected_method}. ${assessment.reason}`,
    hint: "Nothing was changed. Ask again if you agree.",
  });
}

/** A worker that ran on could store positions that were not judged, or report a failure over the recovery. */
async function whileStopped<Result>(store: Store, source: SourceRow, work: () => Promise<Result>): Promise<Result> {
  const isWanted = isWorkerWanted(source);
  if (isWanted) await store.write((db) => changeSource(db, source.id, { intent: "recover" }));
  try {
    if (await awaitWorkerStop(store, source.id)) return await work();
    throw new Refusal(409, { code: "busy", message: "The source's worker has not stopped.", hint: "Try again." });
  } catch (error) {
    if (isWanted) await store.write((db) => changeSource(db, source.id, { ...relaunch(), intent: "run" }));
    throw error;
  }
}

async function record(store: Store, db: Database, source: SourceRow, assessment: Assessment): Promise<void> {
  const { method, reason, definition, view, identity } = assessment;
  await changeSource(db, source.id, {
    ...relaunch(),
    intent: "run",
    warnings: [],
    definition: view,
    sealedUrls: sealUrls(store, source.id, definition),
    upstreamIdentity: identity,
    ...(method === "resnapshot" && (await nextGeneration(db, source, assessment))),
  });
  const message = `${method === "continue" ? "Continuing with no copy" : "Refreshing every table onto a new slot"}. ${reason}`;
  await insertEvents(db, source.id, [{ level: "info", code: "source_recovered", message }]);
}

/** A table that was copied, and that the destination no longer knows of, holds our own rows: they are merged, not refused. */
async function nextGeneration(db: Database, source: SourceRow, assessment: Assessment): Promise<SourceRowUpdate> {
  const revision = source.choiceRevision + 1;
  const tableChoices = { ...source.tableChoices };
  const removed = new Set(source.syncCompleted < source.announcement.sync ? source.announcement.removed : []);
  for (const { id, table, status, snapshot_committed } of await readExports(db, source.id))
    if (snapshot_committed && status !== "dropped" && !removed.has(table) && !assessment.recordedExportIds.has(id))
      tableChoices[table] = { chosen: true, revision, existingRows: "merge" };
  return {
    generation: Math.max(source.generation, assessment.storedGeneration) + 1,
    tableChoices,
    choiceRevision: revision,
  };
}

/** Publications stay in a cluster that is still the upstream's: its other servers have them too. */
async function removeOldTraces(source: SourceRow, before: Definition, now: Assessment): Promise<string[]> {
  const footprint = { sourceId: source.id, slot: source.slot, definition: before };
  const removeMoved = async (): Promise<string[]> => {
    if (before.upstream_url === now.definition.upstream_url) return [];
    const old = await Servers.using(before, (servers) => servers.open("upstream")).catch(() => null);
    if (!old) return [`slot ${source.slot} (the old upstream cannot be reached)`];
    if (old.databaseKey === now.upstreamKey) return [];
    const isOtherCluster = (source.upstreamIdentity ?? now.identity).systemIdentifier !== now.identity.systemIdentifier;
    return [...(await removeSlot(footprint)), ...(isOtherCluster ? await removePublications(footprint) : [])];
  };
  const losesGuard =
    before.horizon_guard === "persistent" && !isSameServer(source.definition.primary, now.view.primary);
  return (await Promise.all([removeMoved(), losesGuard ? removeGuard(footprint) : []])).flat();
}
