/** A repeatable series in [0, 1). TIDEMARK_TEST_SEED picks another; a failing test's name shows the one in use. */
export const SEED = Number(process.env.TIDEMARK_TEST_SEED ?? 1);

export function seededRandom(seed = SEED): () => number {
  let state = (seed * 2_654_435_761) >>> 0;
  return () => (state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0) / 2 ** 32;
}
