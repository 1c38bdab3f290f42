import type { Lsn } from "../../domain/lsn";

const MARKS_MAX = 4096;

/** Turns an offset into seconds of lag: the age of the oldest upstream position that is known to lie beyond it. */
export class LagClock {
  /** In order of position. */
  private marks: { position: Lsn; atMs: number; isInUse?: boolean }[] = [];

  /** The upstream had reached `position` by `atMs`. */
  mark(position: Lsn, atMs: number): void {
    const place = this.firstBeyond(position);
    if (this.marks[place - 1]?.position === position) return;
    this.marks.splice(place, 0, { position, atMs });
    if (this.marks.length > MARKS_MAX) this.thin();
  }

  lagSeconds(offset: Lsn, nowMs: number): number {
    const mark = this.marks[this.firstBeyond(offset)];
    if (!mark) return 0;
    mark.isInUse = true;
    return Math.max(0, Math.round(nowMs - mark.atMs) / 1000);
  }

  /** Halves the older half, but keeps the marks that offsets stand at: a held table's lag must rise with the clock. */
  private thin(): void {
    this.marks = this.marks
      .filter(({ isInUse }, place) => isInUse === true || place % 2 === 0 || place > MARKS_MAX / 2)
      .map(({ position, atMs }) => ({ position, atMs }));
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
