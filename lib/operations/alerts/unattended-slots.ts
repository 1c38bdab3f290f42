/** A source that is not running keeps ever more WAL just while no worker measures it. So that is done here. */
import pLimit from "p-limit";
import { backoffMs } from "../../domain/backoff";
import { Refusal } from "../../domain/problem";
import { writeRetainedWal, type RetainedWal } from "../../store/retained-wal";
import { readSources, type SourceRow } from "../../store/sources";
import type { Store } from "../../store/store";
import { readRetainedWalBytesMax } from "../../upstream/holders";
import { readSlot } from "../../upstream/slots";
import { definitionOf } from "../support/find-source";
import { Servers } from "../support/servers";
import { conditionOf } from "../support/source-view";

/** Ever more seldom: a pause of weeks, or a wrong password, must not fill the upstream's log with our connections. */
const PAUSES = { firstMs: 2000, longestMs: 60_000 };
const MEASURE_TIMEOUT_MS = 10_000;
const CONNECTIONS_MAX = 4;

function isUnattended(source: SourceRow): boolean {
  const { status } = conditionOf(source);
  const isStopped = status === "paused" || status === "failed" || status === "stalled";
  return isStopped && source.progress !== null && source.intent !== "delete";
}

export class UnattendedSlots {
  /** By source. */
  private schedule = new Map<string, { tries: number; dueAtMs: number }>();

  constructor(private readonly store: Store) {}

  async measureDue(stop: AbortSignal): Promise<void> {
    const sources = (await this.store.read(readSources)).filter(isUnattended);
    const nowMs = performance.now();
    const first = { tries: 1, dueAtMs: nowMs + PAUSES.firstMs };
    this.schedule = new Map(sources.map(({ id }) => [id, this.schedule.get(id) ?? first]));

    const measureIfDue = async (source: SourceRow): Promise<void> => {
      const { tries, dueAtMs } = this.schedule.get(source.id) ?? first;
      if (dueAtMs > nowMs || stop.aborted) return;
      this.schedule.set(source.id, { tries: tries + 1, dueAtMs: nowMs + backoffMs(PAUSES, tries) });
      const measured = await this.measure(source, stop);
      if (measured) await this.store.write((db) => writeRetainedWal(db, source.id, measured));
    };
    const limit = pLimit(CONNECTIONS_MAX);
    await Promise.all(sources.map((source) => limit(measureIfDue, source)));
  }

  /** Null when the upstream does not answer. */
  private async measure(source: SourceRow, stop: AbortSignal): Promise<RetainedWal | null> {
    const read = async (servers: Servers): Promise<RetainedWal> => {
      const { connection } = await servers.open("upstream");
      return {
        retained_wal_bytes: (await readSlot(connection, source.slot))?.retainedWalBytes ?? 0,
        retained_wal_bytes_max: await readRetainedWalBytesMax(connection),
      };
    };
    const over = new AbortController();
    const end = (): void => {
      over.abort();
    };
    const timer = setTimeout(end, MEASURE_TIMEOUT_MS);
    stop.addEventListener("abort", end, { signal: over.signal });
    try {
      return await Servers.using(definitionOf(this.store, source), read, { signal: over.signal });
    } catch (error) {
      if (error instanceof Refusal) return null;
      throw error;
    } finally {
      clearTimeout(timer);
      end();
    }
  }
}
