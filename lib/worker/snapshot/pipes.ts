import { unlessAborted } from "../common/waiting";

/** In the order in which they are served. The largest table sets the length of the whole, so its ranges go before a new table. */
const USES = ["resumed table", "range", "table"] as const;
type Use = (typeof USES)[number];

const LIMIT_POLL_MS = 250;

/** Lets a number of tables and ranges be worked on at a time. That number may change meanwhile. */
export class Pipes {
  private tables = 0;
  private ranges = 0;
  private readonly queues: Record<Use, Set<() => void>> = {
    "resumed table": new Set(),
    range: new Set(),
    table: new Set(),
  };
  private poll: NodeJS.Timeout | undefined;

  constructor(private readonly limit: () => number) {}

  /** The limit was lowered below the tables that have a pipe. */
  get isCrowded(): boolean {
    return this.tables > this.limit();
  }

  /** Runs `work` once a pipe is free. One that is stopped while it queues does not wait for its turn. */
  async use<Result>(use: Use, signal: AbortSignal | null, work: () => Promise<Result>): Promise<Result> {
    const holders = use === "range" ? "ranges" : "tables";
    let grant = (): void => undefined;
    const granted = new Promise<void>((resolve) => {
      grant = () => {
        this[holders]++;
        resolve();
      };
    });
    this.queues[use].add(grant);
    this.serve();
    try {
      await (signal ? unlessAborted(granted, signal) : granted);
      return await work();
    } finally {
      if (!this.queues[use].delete(grant)) this[holders]--;
      this.serve();
    }
  }

  private readonly serve = (): void => {
    clearTimeout(this.poll);
    for (const use of USES)
      for (const grant of this.queues[use]) {
        if (this.tables + this.ranges >= this.limit()) {
          this.poll = setTimeout(this.serve, LIMIT_POLL_MS);
          return;
        }
        this.queues[use].delete(grant);
        grant();
      }
  };
}
