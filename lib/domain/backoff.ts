export interface Backoff {
  firstMs: number;
  longestMs: number;
}

/** The pause after `failures` failures in a row; it doubles each time. */
export function backoffMs({ firstMs, longestMs }: Backoff, failures: number): number {
  return Math.min(longestMs, firstMs * 2 ** Math.max(0, failures - 1));
}
