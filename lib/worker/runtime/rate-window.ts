const WINDOW_MS = 10_000;
/** Over less, one buffer more or less would swing the figure. */
const SPAN_MS_MIN = 500;

/** How fast a total has risen of late. */
export class RateWindow {
  private readings: { total: number; atMs: number }[] = [];

  /** Its readings span the whole window. */
  get isSettled(): boolean {
    return (this.readings.at(-1)?.atMs ?? 0) - (this.readings[0]?.atMs ?? 0) >= WINDOW_MS;
  }

  /** Takes a reading. Undefined until there are two to compare. */
  perSecond(total: number, atMs: number): number | undefined {
    this.readings = this.readings.filter((earlier) => earlier.total <= total);
    // The newest reading from before the window stays, so that sparse readings still give a rate.
    while (atMs - (this.readings[1]?.atMs ?? atMs) >= WINDOW_MS) this.readings.shift();
    const [first] = this.readings;
    this.readings.push({ total, atMs });
    if (!first || atMs - first.atMs < SPAN_MS_MIN) return undefined;
    return Math.round((1000 * (total - first.total)) / (atMs - first.atMs));
  }
}
