/** Pages from `first` up to but not including `end`. */
export interface PageRange {
  first: number;
  end: number;
}

export function countPages(ranges: readonly PageRange[]): number {
  return ranges.reduce((sum, { first, end }) => sum + end - first, 0);
}

/** `ranges` are in order and apart, and so is the result. */
export function withoutRange(ranges: readonly PageRange[], taken: PageRange): PageRange[] {
  return ranges
    .flatMap(({ first, end }) => [
      { first, end: Math.min(end, taken.first) },
      { first: Math.max(first, taken.end), end },
    ])
    .filter(({ first, end }) => first < end);
}
