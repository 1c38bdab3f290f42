export type Defer = (cleanup: () => Promise<unknown>) => void;

/**
 * Runs `work`, and then whatever it deferred, last first, however it or any of them ends. Once `stopping` has aborted,
 * a failure of `work` is no news: Ctrl-C also reaches the programs that it was running.
 */
export async function withCleanups(stopping: AbortSignal, work: (defer: Defer) => Promise<void>): Promise<void> {
  const cleanups: (() => Promise<unknown>)[] = [];
  const errors: unknown[] = [];
  await work((cleanup) => cleanups.unshift(cleanup)).catch((error: unknown) => {
    if (!stopping.aborted) errors.push(error);
  });
  for (const cleanup of cleanups) await cleanup().catch((error: unknown) => errors.push(error));
  if (errors.length > 0) throw errors[0];
}
