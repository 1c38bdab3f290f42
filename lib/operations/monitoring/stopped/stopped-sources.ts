/**
 * Looks after the upstream of each source that has no session to do so. Such a source keeps ever more WAL, its
 * publication makes writes fail on a table that loses its key, and so can a REPLICA IDENTITY FULL that it gave.
 */
import pLimit from "p-limit";
import { backoffMs } from "../../../domain/backoff";
import type { Lsn } from "../../../domain/lsn";
import { Refusal } from "../../../domain/problem";
import { writeRetainedWal } from "../../../store/sources/retained-wal";
import { readSources, type SourceRow } from "../../../store/sources/sources";
import type { Store } from "../../../store/store";
import { takeBackHarmfulFull, unpublishUnidentified } from "../../../upstream/publishing/publishing";
import { RequestConnections } from "../../sources/connections/request-connections";
import { definitionOf } from "../../sources/find-source";
import { conditionOf } from "../../sources/source-view";
import { walLimitProblem } from "../wal-limit";
import { giveUpSlot } from "./give-up-slot";
import { readSlotStanding } from "./slot-standing";

const PAUSES = { firstMs: 2000, longestMs: 8000 };
/** A wrong password must not fill the upstream's log with our connections. */
const PAUSES_AFTER_FAILURE = { firstMs: 2000, longestMs: 60_000 };
const VISIT_TIMEOUT_MS = 10_000;
const CONNECTIONS_MAX = 4;

interface Visits {
  count: number;
  failures: number;
  dueAtMs: number;
  /** Its positions at the last visit, and since when they have been those. */
  still: { offset: string | null; confirmed: Lsn | null; sinceMs: number } | null;
}

function isStopped(source: SourceRow): boolean {
  const { status } = conditionOf(source);
  return (
    status !== "running" && status !== "starting" && source.intent !== "delete" && source.move?.wayBack !== "returned"
  );
}

export class StoppedSources {
  /** By source. */
  private visits = new Map<string, Visits>();

  constructor(private readonly store: Store) {}

  async visitDue(stop: AbortSignal): Promise<void> {
    const all = await this.store.read(readSources);
    const nowMs = performance.now();
    const first = (): Visits => ({ count: 0, failures: 0, dueAtMs: nowMs + PAUSES.firstMs, still: null });
    // One that keeps starting and stalling again stays known for as long as it does not advance.
    const watched = all.filter((source) => isStopped(source) || this.hasStoodStill(source));
    this.visits = new Map(watched.map(({ id }) => [id, this.visits.get(id) ?? first()]));

    const visitIfDue = async (source: SourceRow): Promise<void> => {
      const visits = this.visits.get(source.id);
      if (!visits || visits.dueAtMs > nowMs || stop.aborted) return;
      visits.dueAtMs = nowMs + backoffMs(PAUSES, ++visits.count);
      try {
        await this.visit(source, visits, stop);
        visits.failures = 0;
      } catch (error) {
        visits.dueAtMs = nowMs + backoffMs(PAUSES_AFTER_FAILURE, ++visits.failures);
        if (!(error instanceof Refusal)) throw error;
      }
    };
    const limit = pLimit(CONNECTIONS_MAX);
    await Promise.all(watched.filter(isStopped).map((source) => limit(visitIfDue, source)));
  }

  private hasStoodStill({ id, progress }: SourceRow): boolean {
    return this.visits.get(id)?.still?.offset === (progress?.offset_committed ?? null);
  }

  private async visit(source: SourceRow, visits: Visits, stop: AbortSignal): Promise<void> {
    const over = new AbortController();
    const end = (): void => {
      over.abort();
    };
    const timer = setTimeout(end, VISIT_TIMEOUT_MS);
    stop.addEventListener("abort", end, { signal: over.signal });
    const work = async (servers: RequestConnections): Promise<void> => {
      if (source.cutoverStage === null) await this.boundWal(servers, source, visits);
      if (source.definition.publication !== null) return;
      const publisher = await servers.publisher().catch(() => null);
      if (!publisher) return;
      await unpublishUnidentified(publisher.connection, source.slot);
      await takeBackHarmfulFull(publisher.connection, source.slot);
    };
    try {
      await RequestConnections.using(definitionOf(this.store, source), work, { signal: over.signal });
    } finally {
      clearTimeout(timer);
      end();
    }
  }

  private async boundWal(servers: RequestConnections, source: SourceRow, visits: Visits): Promise<void> {
    const { store } = this;
    const { upstream, confirmed, isOwn, isArchive } = await readSlotStanding(
      store,
      await servers.open("upstream"),
      source,
    );
    await store.write((db) => writeRetainedWal(db, source.id, upstream));
    const offset = source.progress?.offset_committed ?? null;
    if (visits.still?.offset !== offset || visits.still.confirmed !== confirmed)
      visits.still = { offset, confirmed, sinceMs: performance.now() };
    const stillSeconds = (performance.now() - visits.still.sinceMs) / 1000;
    const { status } = conditionOf(source);
    const problem = walLimitProblem(source.definition, { status, stillSeconds, upstream, isArchive });
    if (problem && isOwn) await giveUpSlot(store, source, problem);
  }
}
