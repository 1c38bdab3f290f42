export type Defer = (cleanup: () => Promise<unknown>) => void;

/** Runs `work`, and then whatever it deferred, last first, however it or any of them ends. */
export async function withCleanups(work: (defer: Defer) => Promise<void>): Promise<void> {
  const cleanups: (() => Promise<unknown>)[] = [];
  const errors: unknown[] = [];
  const keep = (error: unknown): number => errors.push(error);
  await work((cleanup) => cleanups.unshift(cleanup)).catch(keep);
  for (const cleanup of cleanups) await cleanup().catch(keep);
  if (errors.length > 0) throw errors[0];
}
