/**
 * A report is one transaction under the source's row lock, so a reader sees `sync_completed`, the source's offset and
 * the exports of one and the same report. Offsets are compared with what is stored, not with what this process last
 * sent: its copy of the exports is used only while the stored stamp shows that nobody else has written them, and that
 * its own last write did commit.
 */
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { eq, sql } from "drizzle-orm";
import type { SourceEvent, WorkerReport } from "../../domain/source/report";
import { updateRunningJobs } from "../jobs/jobs";
import { notifyChange } from "../notifications";
import { sources } from "../schema";
import { insertEvents } from "../sources/events";
import { readExports, writeExports } from "../sources/exports";
import { isWorkerAlive, workerQuietSeconds, type SourceRowUpdate } from "../sources/sources";
import type { Database, Store } from "../store";
import { renewReport } from "./renewal";
import {
  changesOfReport,
  type CounterBases,
  type ReportChanges,
  type Regression,
  type StoredState,
} from "./report-changes";
import { sampleOfSource, writeSamples } from "./samples";

/** When the source's offset goes back, thousands may with it. All are counted, but they must not flush the events. */
const REGRESSION_EVENTS_MAX = 50;

/** Of the reports that repeat the last one each second, every other is stored. The lease and the charts allow for that. */
const RENEWAL_GAP_MS_MIN = 1500;

const WORKER_RESTARTED: SourceEvent = {
  level: "info",
  code: "worker_restarted",
  message: "A new worker has taken over.",
};

export interface SavedReport {
  regressions: Regression[];
  samplesWritten: number;
}

/** All of a report but its exports and the worker's memory. */
function outlineOf({ status, error, warnings, progress }: WorkerReport): unknown {
  return [status, error, warnings, { ...progress, exports: null }];
}

function changesExports({ changed, removed, regressions }: ReportChanges): boolean {
  return changed.length + removed.length + regressions.length > 0;
}

/** Stores the reports of one run of a worker. */
export class ReportWriter {
  private run: number | null = null;
  private bases: CounterBases | null = null;
  private copy: { stamp: string | null; exports: StoredState["exports"] } | null = null;
  /** The last report, if it changed no export, so that the next may well be the same. */
  private renewable: { outline: unknown; stored: ReportChanges; rowVersion: string; atMs: number } | null = null;

  constructor(private readonly sourceId: string) {}

  /** Stores a report that repeats the last one, while nobody else has written the source. Otherwise it is to be saved. */
  async renew(store: Store, report: WorkerReport, isRoutine: boolean): Promise<boolean> {
    const { renewable: last, sourceId, bases } = this;
    this.renewable = null;
    if (!last || !bases || !report.progress || !isDeepStrictEqual(outlineOf(report), last.outline)) return false;
    const atMs = performance.now();
    const next = changesOfReport(last.stored, bases, report.progress, (atMs - last.atMs) / 1000);
    if (changesExports(next)) return false;
    if (isRoutine && atMs - last.atMs < RENEWAL_GAP_MS_MIN) {
      this.renewable = last;
      return true;
    }
    const figures = JSON.stringify(sampleOfSource(next));
    const renewal = { sourceId, rowVersion: last.rowVersion, rssBytes: report.worker.rss_bytes, figures };
    // Saving gets over a connection that has died in the pool, and meets any other trouble again.
    const rowVersion = await renewReport(store, renewal).catch(() => null);
    if (rowVersion !== null) this.renewable = { ...last, rowVersion, atMs };
    return rowVersion !== null;
  }

  async save(db: Database, report: WorkerReport): Promise<SavedReport> {
    const saved: SavedReport = { regressions: [], samplesWritten: 0 };
    const thisSource = eq(sources.id, this.sourceId);
    const [stored] = await db
      .select({
        progress: sources.progress,
        progressAgeSeconds: sql<number>`coalesce(extract(epoch FROM now() - ${sources.progressAt}), 0)::float8`,
        exportsStamp: sources.exportsStamp,
        offsetRegressions: sources.offsetRegressions,
        workerRun: sources.workerRun,
        workerStatus: sources.workerStatus,
        workerQuietSeconds,
        second: sql<number>`floor(extract(epoch FROM clock_timestamp()))::float8`,
      })
      .from(sources)
      .where(thisSource)
      .for("no key update");
    if (!stored) return saved;
    // A worker that was frozen and replaced may wake up and report what was true long ago.
    if (this.run !== null && this.run < stored.workerRun && isWorkerAlive(stored)) return saved;
    if (this.run !== stored.workerRun) {
      this.run = stored.workerRun + 1;
      if (stored.workerRun > 0) await insertEvents(db, this.sourceId, [WORKER_RESTARTED]);
    }

    const changes: SourceRowUpdate = {
      status: report.status,
      error: report.error,
      warnings: report.warnings,
      reportedAt: sql`now()`,
      workerSeenAt: sql`now()`,
      workerStatus: "ready",
      workerRun: this.run,
      workerPid: report.worker.pid,
      workerHost: report.worker.host,
      workerRssBytes: report.worker.rss_bytes,
    };

    let unchanged: ReportChanges | null = null;
    if (report.progress) {
      const exports = await this.storedExports(db, stored.exportsStamp);
      this.bases ??= { source: stored.progress, exports };
      const next = changesOfReport(
        { progress: stored.progress, exports },
        this.bases,
        report.progress,
        stored.progressAgeSeconds,
      );
      const stamp = next.changed.length + next.removed.length > 0 ? randomUUID() : stored.exportsStamp;
      this.copy = { stamp, exports: next.exports };
      if (!changesExports(next)) unchanged = next;

      await writeExports(db, this.sourceId, next);
      await insertEvents(db, this.sourceId, next.regressions.slice(0, REGRESSION_EVENTS_MAX).map(regressionEvent));
      saved.samplesWritten = await writeSamples(db, this.sourceId, stored.second, next);
      saved.regressions = next.regressions;
      changes.progress = next.progress;
      changes.progressAt = sql`now()`;
      changes.tableTally = next.tally;
      changes.exportsStamp = stamp;
      changes.syncCompleted = report.progress.sync_completed;
      changes.offsetRegressions = stored.offsetRegressions + next.regressions.length;
    }
    const [row] = await db
      .update(sources)
      .set(changes)
      .where(thisSource)
      .returning({ rowVersion: sql<string>`xmin::text` });
    if (row && unchanged)
      this.renewable = { ...row, outline: outlineOf(report), stored: unchanged, atMs: performance.now() };

    if (report.status === "failed") {
      if (report.error) await updateRunningJobs(db, this.sourceId, { status: "failed", error: report.error });
      await notifyChange(db, this.sourceId);
    }
    return saved;
  }

  private async storedExports(db: Database, stamp: string | null): Promise<StoredState["exports"]> {
    if (this.copy?.stamp === stamp) return this.copy.exports;
    return new Map((await readExports(db, this.sourceId)).map((entry) => [entry.id, entry]));
  }
}

function regressionEvent({ table, from, to }: Regression): SourceEvent {
  return {
    level: "error",
    code: "offset_regressed",
    message: `offset_committed erroneously regressed from ${from} to ${to} for ${table ?? "the source"}. This is a bug in Tidemark.`,
    ...(table === null ? {} : { table }),
  };
}
