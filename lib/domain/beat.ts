/** A timer may fire a little early, and a short job must not run twice on one beat. */
const REST_MS_MIN = 20;

/**
 * The time until the next multiple of `periodMs` on the process's own clock. Waking up costs an idle process more than
 * what it then does, so periodic jobs wake together.
 */
export function msUntilBeat(periodMs: number, nowMs = performance.now()): number {
  return Math.ceil(REST_MS_MIN + periodMs - ((nowMs + REST_MS_MIN) % periodMs));
}
