/**
 * A recovery is one write to the store: the upstream's new identity and, for a new copy, the next generation. The worker
 * does the rest, and proves again at each connection that it can go on. What the old servers hold is removed last.
 */
import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { Refusal } from "../../../domain/problem";
import { definitionSchema, type Definition } from "../../../domain/source/definition";
import type { TableChoices } from "../../../domain/source/selection";
import type { RecoveryView } from "../../../domain/views/standby-view";
import { insertEvents } from "../../../store/sources/events";
import { readExports } from "../../../store/sources/exports";
import {
  changeSource,
  isWorkerWanted,
  relaunch,
  sealUrls,
  type SourceRowUpdate,
  type SourceRow,
} from "../../../store/sources/sources";
import type { Database, Store } from "../../../store/store";
import { removeGuard, removePublications, removeSlot } from "../../../upstream/cleanup";
import { dropSlotAnywhere } from "../../../upstream/slots";
import { recordLeftovers } from "../../leftovers/record-leftovers";
import { parseBody } from "../../parse-body";
import { isSameServer } from "../../preflight/moved-addresses";
import { whileStopped } from "../await-worker";
import { RequestConnections } from "../connections/request-connections";
import { definitionOf, findSource, refuseIfCutOver, refuseIfCuttingOver, withSource } from "../find-source";
import { assessRecovery, type Assessment } from "./assess";

const address = definitionSchema.shape.upstream_url;

export const requestSchema = z.strictObject({
  upstream_url: address.optional(),
  primary_url: address.nullable().optional(),
  other_database: z.boolean().default(false),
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
    const first = await assess(store, source, before, request);
    const isUnchanged = isDeepStrictEqual([first.definition, first.identity], [before, source.upstreamIdentity]);
    const isWell = first.method === "continue" && isUnchanged && source.intent === "run" && source.status === "running";
    if (request.dry_run || isWell) return viewOf(first, []);

    const assessment = await whileStopped(store, source, async () => {
      // The worker may have gone further since the first look.
      const stopped = await store.read((db) => findSource(db, name));
      const final = isWorkerWanted(source) ? await assess(store, stopped, before, request) : first;
      // A server has one slot of a name, so this one cannot wait to be removed last.
      if (final.formerDatabase !== null) await dropFormerSlot(final.definition, source.slot);
      await store.write((db) => record(store, db, stopped, final));
      return final;
    });
    const left = await removeOldTraces(source, before, assessment);
    if (left.length > 0) {
      const message = `Left on the old servers: ${left.join("; ")}. If they come back, drop these by hand.`;
      await store.write(async (db) => {
        await insertEvents(db, source.id, [{ level: "warning", code: "cleanup_failed", message }]);
        await recordLeftovers(store, db, source, left);
      });
    }
    return viewOf(assessment, left);
  });
}

function viewOf({ method, reason, otherUpstream, savesRows }: Assessment, left: string[]): RecoveryView {
  return {
    method,
    reason,
    ...(otherUpstream && { other_upstream: otherUpstream }),
    ...(savesRows && { saves_rows: true }),
    left,
  };
}

async function dropFormerSlot(definition: Definition, slot: string): Promise<void> {
  await RequestConnections.using(definition, async (servers) =>
    dropSlotAnywhere((await servers.open("upstream")).connection, slot),
  );
}

async function assess(store: Store, source: SourceRow, before: Definition, request: Request): Promise<Assessment> {
  const { upstream_url, primary_url, expected_method } = request;
  const exports = await store.read((db) => readExports(db, source.id));
  const assessment = await assessRecovery(source, before, {
    addresses: {
      ...(upstream_url !== undefined && { upstream_url }),
      ...(primary_url !== undefined && { primary_url }),
    },
    allowsOtherDatabase: request.other_database,
    tables: new Set(exports.flatMap(({ table, status }) => (status === "dropped" ? [] : table))),
  });
  if (expected_method === undefined || expected_method === assessment.method) return assessment;
  throw new Refusal(409, {
    code: "method_changed",
    message: `The recovery would ${assessment.method}, and not ${expected_method}. ${assessment.reason}`,
    hint: "Nothing was changed. Ask again if you agree.",
  });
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
  const { savesRows, otherUpstream, recordedExportIds } = assessment;
  // An OID means nothing in another database.
  const tableChoices: TableChoices = Object.fromEntries(
    Object.entries(source.tableChoices).map(([name, choice]) => [
      name,
      otherUpstream ? { ...choice, oid: undefined, addedOids: undefined } : choice,
    ]),
  );
  const removed = new Set(source.syncCompleted < source.announcement.sync ? source.announcement.removed : []);
  for (const { id, table, status, snapshot_committed, keeps_rows, upstream_oid } of await readExports(db, source.id))
    if (snapshot_committed && status !== "dropped" && !removed.has(table) && !recordedExportIds.has(id))
      tableChoices[table] = {
        chosen: true,
        revision,
        existingRows: "merge",
        addedOids: otherUpstream || upstream_oid === null ? undefined : [upstream_oid],
        recovered: { keepsRows: keeps_rows, savesRows },
      };
  return {
    generation: Math.max(source.generation, assessment.storedGeneration) + 1,
    savesRows,
    tableChoices,
    ...(otherUpstream && { boundRules: source.boundRules.map((bound) => ({ ...bound, oid: 0 })) }),
    choiceRevision: revision,
  };
}

/** Publications stay in a database that is still the upstream: its cluster's other servers have them too. */
async function removeOldTraces(source: SourceRow, before: Definition, now: Assessment): Promise<string[]> {
  const footprint = { sourceId: source.id, slot: source.slot, definition: before, force: true };
  const removeMoved = async (): Promise<string[]> => {
    const old =
      before.upstream_url === now.definition.upstream_url
        ? { databaseKey: now.upstreamKey }
        : await RequestConnections.using(before, (servers) => servers.open("upstream")).catch(() => null);
    if (old && old.databaseKey !== now.upstreamKey)
      return [...(await removeSlot(footprint)), ...(now.otherUpstream ? await removePublications(footprint) : [])];
    if (now.formerDatabase === null) return old ? [] : [`slot ${source.slot} (the old upstream cannot be reached)`];
    return before.publication === null
      ? [`the publications ${source.slot}_* in the database ${now.formerDatabase}`]
      : [];
  };
  const losesGuard =
    before.horizon_guard === "persistent" && !isSameServer(source.definition.primary, now.view.primary);
  return (await Promise.all([removeMoved(), losesGuard ? removeGuard(footprint) : []])).flat();
}
