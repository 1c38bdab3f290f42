import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { messageOf } from "../domain/problem";
import { nextRestart } from "../supervisor/plan";

export interface Service {
  /** Resolves once it serves, with a promise of its end. */
  start(): Promise<{ ended: Promise<string> }>;
  /** Also ends a start that is under way. */
  stop(): Promise<void>;
}

/** Starts a service, and starts it again whenever it ends. Only the first start can fail. Gives the way to stop it. */
export async function keepRunning(name: string, service: Service, log: Logger): Promise<() => Promise<void>> {
  const stopping = new AbortController();
  const isStopping = (): boolean => stopping.signal.aborted;

  async function restartForever(ended: Promise<string>): Promise<void> {
    for (let failures = 0; ;) {
      const startedAtMs = performance.now();
      const detail = await ended;
      if (isStopping()) return;
      log.warn(`${name} ${detail}; starting it again`);
      const restart = nextRestart(failures, performance.now() - startedAtMs);
      failures = restart.failures;
      await sleep(restart.delayMs, undefined, { signal: stopping.signal }).catch(() => undefined);
      if (isStopping()) return;
      ended = service.start().then(
        (running) => (isStopping() ? service.stop().then(() => "was stopped") : running.ended),
        (error: unknown) => `did not start (${messageOf(error)})`,
      );
    }
  }

  const restarting = restartForever((await service.start()).ended);
  return async () => {
    stopping.abort();
    await service.stop();
    await restarting;
  };
}
