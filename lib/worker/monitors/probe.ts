import { msUntilBeat } from "../../domain/beat";
import { parseLsn, type Lsn } from "../../domain/lsn";
import type { Connection } from "../../postgres/connection";
import { readStamps, type UpstreamStamps } from "../../upstream/stamps";

/** Monitors that wake on one beat ask within this of each other. */
const SHARED_MS_MAX = 50;
/** An upstream that stands still is asked only this often, since the stream tells of a commit at once. */
const STILL_POLL_MS = 1000;

interface Reading {
  stamps: Promise<UpstreamStamps>;
  askedAtMs: number;
  /** Set if it found nothing changed: it then serves until that time, or until the stream passes that position. */
  still?: { untilMs: number; position: Lsn };
}

/** Asks the upstream whether anything has moved, with one query for all monitors. */
export class UpstreamProbe {
  private latest: Reading | null = null;
  private lastFound = "";
  private queue: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly upstream: Connection,
    private readonly slot: string,
    private readonly stream: { readonly position: Lsn },
  ) {}

  /** Gives no reading that was asked for before `notBeforeMs`. */
  read(notBeforeMs = 0): Promise<UpstreamStamps> {
    if (!this.latest || this.latest.askedAtMs < notBeforeMs || !this.serves(this.latest)) this.latest = this.ask();
    return this.latest.stamps;
  }

  /** The time until a monitor should look again. Waking is most of what an idle source costs. */
  msUntilNextLook(periodMs: number): number {
    return msUntilBeat(this.latest?.still && this.serves(this.latest) ? STILL_POLL_MS : periodMs);
  }

  /** Lends the probe's connection for quick reads, one at a time. */
  use<Result>(work: (upstream: Connection) => Promise<Result>): Promise<Result> {
    const result = this.queue.then(() => work(this.upstream));
    this.queue = result.catch(() => undefined);
    return result;
  }

  private serves({ askedAtMs, still }: Reading): boolean {
    const nowMs = performance.now();
    if (nowMs - askedAtMs < SHARED_MS_MAX) return true;
    return still !== undefined && nowMs < still.untilMs && this.stream.position <= still.position;
  }

  private ask(): Reading {
    const askedAtMs = performance.now();
    const untilMs = askedAtMs + msUntilBeat(STILL_POLL_MS, askedAtMs) - SHARED_MS_MAX;
    const reading: Reading = {
      askedAtMs,
      stamps: this.use(async (upstream) => {
        const stamps = await readStamps(upstream, this.slot);
        const found = JSON.stringify(stamps);
        if (found === this.lastFound && stamps.position)
          reading.still = { untilMs, position: parseLsn(stamps.position) };
        this.lastFound = found;
        return stamps;
      }),
    };
    return reading;
  }
}
