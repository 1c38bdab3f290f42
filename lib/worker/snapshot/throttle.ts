import { pause } from "../common/waiting";

/** A wait is short, so that a new limit counts at once. */
const WAIT_MS_MAX = 250;

/** Keeps all of a source's copies together to a number of bytes a second. */
export class Throttle {
  private owedBytes = 0;
  private settledAtMs = performance.now();

  constructor(private readonly bytesPerSecondMax: () => number | null) {}

  /** Counts bytes that were read. Gives how long to wait before asking again, or 0 to read on. */
  readonly charge = (bytes: number): number => {
    const [rate, nowMs] = [this.bytesPerSecondMax(), performance.now()];
    const paidBytes = rate === null ? Infinity : (rate * (nowMs - this.settledAtMs)) / 1000;
    // Timers fire late, so a little credit is kept.
    const creditBytesMax = ((rate ?? 0) * WAIT_MS_MAX) / 1000;
    this.owedBytes = rate === null ? 0 : Math.max(-creditBytesMax, this.owedBytes - paidBytes) + bytes;
    this.settledAtMs = nowMs;
    return rate === null || this.owedBytes <= 0 ? 0 : Math.min(WAIT_MS_MAX, Math.ceil((1000 * this.owedBytes) / rate));
  };

  async awaitCredit(signal: AbortSignal): Promise<void> {
    for (let waitMs = this.charge(0); waitMs > 0; waitMs = this.charge(0)) await pause(waitMs, signal);
  }
}
