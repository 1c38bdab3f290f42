import type { Lsn } from "./lsn";

const MARKS_MAX = 4096;

/** Turns an offset into seconds of lag: the age of the oldest upstream position that is known to lie beyond it. */
export class LagClock {
  /** In order of position. */
  private marks: { position: Lsn; atMs: number }[] = [];

  /** The upstream had reached `position` by `atMs`. */
  mark(position: Lsn, atMs: number): void {
    const place = this.firstBeyond(position);
    if (this.marks[place - 1]?.position === position) return;
    this.marks.splice(place, 0, { position, atMs });
    // Thinning the older half keeps recent lags exact and long ones close.
    if (this.marks.length > MARKS_MAX) this.marks = this.marks.filter((_, at) => at % 2 === 0 || at > MARKS_MAX / 2);
  }

  lagSeconds(offset: Lsn, nowMs: number): number {
    const mark = this.marks[this.firstBeyond(offset)];
    return mark ? Math.max(0, Math.round(nowMs - mark.atMs) / 1000) : 0;
  }

  private firstBeyond(position: Lsn): number {
    let [low, high] = [0, this.marks.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.marks[middle]?.position ?? 0n) > position) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
