import { and, eq, sql } from "drizzle-orm";
import pLimit from "p-limit";
import type { CutoverState, PoolerState, UpstreamSchema } from "../../domain/jobs/cutover";
import type { JobUpdate, OpenJob, RefreshRequest } from "../../domain/jobs/job";
import { messageOf } from "../../domain/problem";
import type { Assignment } from "../../domain/source/assignment";
import type { UpstreamIdentity } from "../../domain/source/upstream-identity";
import type { Lease } from "../../domain/source/lease";
import type { SourceEvent, WorkerReport } from "../../domain/source/report";
import type { SavedRows } from "../../domain/source/saved-rows";
import type { TableChoices } from "../../domain/source/selection";
import type { LastVerified } from "../../domain/views/dashboard-view";
import { insertAutomaticRefresh, readRunningJobs, updateRunningJobs } from "../jobs/jobs";
import { insertReverseSource, isReturnUnderWay, markMadeForReverse, noteWayBack, sealInStore } from "../jobs/moves";
import { readVerdicts } from "../jobs/verdicts";
import {
  lockSource,
  readCutoverState,
  readMadeMarks,
  readUpstreamSchema,
  saveMigrationProgress,
  startVerifyIfDue,
  type MigrationProgress,
} from "../jobs/verify-cutover";
import { leaveStopToOthers, readOtherStoppers, type Stopper } from "../jobs/writers-stop";
import { listenForChanges, notifyChange } from "../notifications";
import type { Regression } from "../reports/report-changes";
import { ReportWriter } from "../reports/report-writer";
import { thinSamples } from "../reports/samples";
import { sources } from "../schema";
import { readSourceCapacity } from "../sources/capacity";
import { insertEvents } from "../sources/events";
import { changeSource, readNamesAndSlots, readSourceById, requestSync, unsealDefinition } from "../sources/sources";
import type { Database, Store } from "../store";
import { holdsLease } from "./leases";

export interface WorkerLink {
  /** Null: the source is gone, paused, being deleted or another worker's, so the worker is to end. */
  readAssignment(): Promise<Assignment | null>;
  /**
   * Stays the same while reports are only renewed. That succeeds only if nobody else has written the source's row and no
   * job runs, so the assignment has not changed either.
   */
  savedReportCount(): number;
  /** Also fires after each connection to the store. Gives the function that stops it. */
  watch(onChange: () => void): () => void;
  /** Gives the regressions that it found and counted. One that `isRoutine` may be left out if it says nothing new. */
  saveReport(report: WorkerReport, isRoutine?: boolean): Promise<Regression[]>;
  addEvents(events: SourceEvent[]): Promise<void>;
  addRefresh(id: string, request: RefreshRequest): Promise<void>;
  /** No effect on a job that has ended. */
  updateJob(id: string, update: JobUpdate): Promise<void>;
  saveSavedRows(saved: SavedRows[]): Promise<void>;
  /** No effect once a request has changed the choices. */
  saveTableChoices(choices: TableChoices, choiceRevision: number): Promise<void>;
  /** No effect on an identity that names its database. */
  adoptUpstreamIdentity(identity: UpstreamIdentity): Promise<void>;
  saveFailover(identity: UpstreamIdentity, event: SourceEvent): Promise<void>;
  saveMigrationProgress(progress: MigrationProgress): Promise<void>;
  readCutoverState(): Promise<CutoverState>;
  /** Ends replication for good, in the store. */
  seal(): Promise<void>;
  /** Stores the cutover's end, and with it the reverse source, if it has one. May be repeated. */
  complete(progress: (reverseSource: string | null) => MigrationProgress): Promise<void>;
  markMadeForReverse(marks: string[]): Promise<void>;
  readMadeMarks(): Promise<Record<string, string>>;
  /** Tells the leg before this source that its cutover was undone. */
  giveUpReturn(): Promise<void>;
  isReturnUnderWay(): Promise<boolean>;
  /** Gives up the worker of a source that has nothing left to watch. */
  retire(event: SourceEvent): Promise<void>;
  /** With their secrets. */
  readPoolers(): Promise<{ state: PoolerState; urls: string[] } | null>;
  /** No effect once a request has given other PgBouncers than `sealedUrls`. */
  savePoolers(sealedUrls: string, state: PoolerState | null): Promise<void>;
  readOtherSources(): Promise<{ others: { name: string; slot: string }[]; isFull: boolean }>;
  readOtherStoppers(databaseKey: string): Promise<Stopper[]>;
  leaveStopToOthers(): Promise<Stopper[]>;
  /** Of the tables that their last verification found to differ. */
  readDifferences(): Promise<Map<string, LastVerified>>;
  readUpstreamSchema(): Promise<UpstreamSchema | null>;
  /** Gives the number that the session will show as completed once it has read the catalog anew. */
  requestSync(): Promise<number>;
  startVerifyIfDue(intervalSeconds: number): Promise<void>;
  /** Rejects, and gives the lease up, unless the store says now that it is still this worker's. */
  confirmLease(): Promise<void>;
}

export interface HeldLease {
  lease: Lease;
  /** Aborted once the lease is known to be lost, or is given up. */
  lost: AbortController;
}

export const WORKER_STORE_CONNECTIONS_MAX = 2;

const THIN_EVERY_MS = 60_000;
const THIN_EVERY_SAMPLES = 50_000;

/** One link is one run of the worker's counters. With a held, it writes only while that lease is held. */
export function openWorkerLink(store: Store, sourceId: string, held?: HeldLease): WorkerLink {
  const writer = new ReportWriter(sourceId);
  const inOrder = pLimit(1);
  const noteSamples = thinWhenDue(store, sourceId);
  let savedReportCount = 0;

  const isHeld = async (db: Database, lock: boolean): Promise<boolean> => !held || holdsLease(db, held.lease, { lock });
  const write = <Result>(work: (db: Database) => Promise<Result>): Promise<Result> =>
    store.write(async (db) => {
      if (await isHeld(db, true)) return work(db);
      const refusal = new Error("This worker no longer holds the source.");
      held?.lost.abort(refusal);
      throw refusal;
    });

  return {
    readAssignment: () =>
      store.read(async (db) => ((await isHeld(db, false)) ? readAssignment(store, db, sourceId) : null)),
    confirmLease: () =>
      write(() => Promise.resolve()).catch((error: unknown) => {
        held?.lost.abort(error);
        throw error;
      }),
    watch: (onChange) =>
      listenForChanges(store, (changedId) => {
        if (changedId === null || changedId === sourceId) onChange();
      }),
    savedReportCount: () => savedReportCount,
    saveReport: (report, isRoutine = false) =>
      inOrder(async () => {
        const { regressions, samplesWritten } = (await writer.renew(store, report, isRoutine))
          ? { regressions: [], samplesWritten: 1 }
          : await write((db) => writer.save(db, report)).finally(() => savedReportCount++);
        noteSamples(samplesWritten);
        return regressions;
      }),
    addEvents: (events) => write((db) => insertEvents(db, sourceId, events)),
    addRefresh: (id, request) => write((db) => insertAutomaticRefresh(db, sourceId, id, request)),
    updateJob: (id, update) => write((db) => updateRunningJobs(db, sourceId, update, id)),
    saveMigrationProgress: (progress) => write((db) => saveMigrationProgress(db, sourceId, progress)),
    readCutoverState: () => store.read((db) => readCutoverState(db, sourceId)),
    seal: () => write((db) => sealInStore(db, sourceId)),
    complete: (progress) =>
      write(async (db) => {
        const reverseSource = await insertReverseSource(store, db, sourceId);
        await saveMigrationProgress(db, sourceId, { ...progress(reverseSource), stage: "complete" });
      }),
    markMadeForReverse: (marks) => write((db) => markMadeForReverse(db, sourceId, marks)),
    readMadeMarks: () => store.read((db) => readMadeMarks(db, sourceId)),
    giveUpReturn: () => write((db) => noteWayBack(db, sourceId, null)),
    isReturnUnderWay: () => store.read((db) => isReturnUnderWay(db, sourceId)),
    retire: (event) =>
      write(async (db) => {
        await insertEvents(db, sourceId, [event]);
        await changeSource(db, sourceId, { intent: "pause", warnings: [] });
      }),
    readPoolers: async () => {
      const { pgbouncer: state } = await store.read((db) => readCutoverState(db, sourceId));
      return state ? { state, urls: JSON.parse(store.secrets.open(state.sealedUrls, sourceId)) as string[] } : null;
    },
    savePoolers: (sealedUrls, pgbouncer) =>
      write(async (db) => {
        await lockSource(db, sourceId);
        if ((await readCutoverState(db, sourceId)).pgbouncer?.sealedUrls === sealedUrls)
          await saveMigrationProgress(db, sourceId, { state: { pgbouncer } });
      }),
    readOtherSources: () =>
      store.read(async (db) => {
        const others = await readNamesAndSlots(db);
        return { others, isFull: others.length >= (await readSourceCapacity(db)) };
      }),
    readOtherStoppers: (databaseKey) => store.read((db) => readOtherStoppers(db, sourceId, databaseKey)),
    leaveStopToOthers: () => write((db) => leaveStopToOthers(db, sourceId)),
    readDifferences: () => store.read((db) => readVerdicts(db, sourceId, "differing")),
    readUpstreamSchema: () => store.read((db) => readUpstreamSchema(db, sourceId)),
    requestSync: async () => (await write((db) => requestSync(db, sourceId))) ?? Infinity,
    startVerifyIfDue: (intervalSeconds) => write((db) => startVerifyIfDue(db, sourceId, intervalSeconds)),
    saveSavedRows: (savedRows) =>
      write(async (db) => {
        await db.update(sources).set({ savedRows }).where(eq(sources.id, sourceId));
      }),
    saveTableChoices: (tableChoices, choiceRevision) =>
      write(async (db) => {
        await db
          .update(sources)
          .set({ tableChoices })
          .where(and(eq(sources.id, sourceId), eq(sources.choiceRevision, choiceRevision)));
        await notifyChange(db, sourceId);
      }),
    saveFailover: (upstreamIdentity, event) =>
      write(async (db) => {
        await changeSource(db, sourceId, { upstreamIdentity });
        await insertEvents(db, sourceId, [event]);
      }),
    adoptUpstreamIdentity: (upstreamIdentity) =>
      write(async (db) => {
        await db
          .update(sources)
          .set({ upstreamIdentity })
          .where(and(eq(sources.id, sourceId), sql`${sources.upstreamIdentity} -> 'databaseOid' IS NULL`));
      }),
  };
}

async function readAssignment(store: Store, db: Database, sourceId: string): Promise<Assignment | null> {
  const source = await readSourceById(db, sourceId);
  // A worker whose launch was under way must not start work after a pause or a deletion has seen none running.
  if (source?.intent !== "run") return null;
  const { id, tableChoices, choiceRevision, slot, upstreamIdentity, generation, savesRows, syncRequested, progress } =
    source;
  const jobs = await readRunningJobs(db, sourceId);
  return {
    id,
    definition: unsealDefinition(store, source),
    boundRules: source.boundRules,
    maskKey: store.secrets.derive("masks", id),
    tableChoices,
    choiceRevision,
    slot,
    upstreamIdentity,
    generation,
    savesRows,
    syncRequested,
    lastReported: progress && { generation: progress.generation, offset: progress.offset_committed },
    cutoverStage: source.cutoverStage,
    move: source.move,
    jobs: jobs.map(
      ({ id, kind, request, cancelRequested, result }) => ({ id, kind, request, cancelRequested, result }) as OpenJob,
    ),
  };
}

/** Thins in the background, so that no report waits for it. It starts with the first, in case runs are short. */
function thinWhenDue(store: Store, sourceId: string): (samplesWritten: number) => void {
  let dueAt = 0;
  let unthinned = 0;
  let thinning = false;

  async function thin(): Promise<void> {
    try {
      await store.write((db) => thinSamples(db, sourceId));
    } catch (error) {
      const message = `The history could not be thinned: ${messageOf(error)}`;
      await store.write((db) => insertEvents(db, sourceId, [{ level: "warning", code: "thinning_failed", message }]));
    }
  }

  return (samplesWritten) => {
    unthinned += samplesWritten;
    if (thinning || unthinned === 0 || (Date.now() < dueAt && unthinned < THIN_EVERY_SAMPLES)) return;
    [thinning, unthinned, dueAt] = [true, 0, Date.now() + THIN_EVERY_MS];
    // With the store down there is nowhere to say so, and the next report fails too.
    void thin()
      .catch(() => undefined)
      .finally(() => (thinning = false));
  };
}
