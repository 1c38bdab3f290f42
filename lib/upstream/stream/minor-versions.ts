/** Earlier minors can lose the changes of a table that has just been published, or fail on the first repair of that. */
const SOUND_MINORS: Record<number, number> = { 14: 19, 15: 14, 16: 10, 17: 6 };

/** The minor version that a server should be updated to, or null if its decoding has no known fault. */
export function soundMinorAfter(versionNumber: number): number | null {
  const sound = SOUND_MINORS[Math.floor(versionNumber / 10_000)] ?? 0;
  return versionNumber % 10_000 < sound ? sound : null;
}
