import { setTimeout as sleep } from "node:timers/promises";

/** Rejects with the signal's own reason, where the platform's timer would wrap it. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await sleep(ms, undefined, { signal }).catch(() => undefined);
  signal.throwIfAborted();
}

/** Stops waiting for `promise` when `signal` aborts. The work behind it goes on. */
export async function unlessAborted<Result>(promise: Promise<Result>, signal: AbortSignal): Promise<Result> {
  let onAbort = (): void => undefined;
  const aborted = new Promise<never>((_, reject) => {
    onAbort = () => {
      reject(signal.reason as Error);
    };
  });
  if (signal.aborted) onAbort();
  signal.addEventListener("abort", onAbort);
  try {
    return await Promise.race([aborted, promise]);
  } finally {
    signal.removeEventListener("abort", onAbort);
  }
}

/** Wakes one loop. A call while the loop is busy is kept for its next wait. */
export class Wakeup {
  private isWoken = false;
  private resume: (() => void) | null = null;

  readonly wake = (): void => {
    this.isWoken = true;
    this.resume?.();
  };

  /** Waits to be woken, or for `msMax`. Gives whether it was woken. */
  async wait(msMax: number, signal: AbortSignal): Promise<boolean> {
    if (!this.isWoken && !signal.aborted) {
      const timer = setTimeout(() => this.resume?.(), msMax);
      signal.addEventListener("abort", this.wake);
      await new Promise<void>((resolve) => (this.resume = resolve));
      this.resume = null;
      signal.removeEventListener("abort", this.wake);
      clearTimeout(timer);
    }
    const { isWoken } = this;
    this.isWoken = false;
    signal.throwIfAborted();
    return isWoken;
  }
}

interface Family {
  children: Set<AbortController>;
  follow: () => void;
}

/** One listener serves all children of a signal: adding one takes time for each that is there, and a copy has thousands. */
const families = new WeakMap<AbortSignal, Family>();

/** A controller that follows `parent` until it has aborted itself. Abort it when its work is over, to let go of `parent`. */
export function childController(parent: AbortSignal): AbortController {
  const child = new AbortController();
  if (parent.aborted) {
    child.abort(parent.reason);
    return child;
  }
  const family: Family = families.get(parent) ?? {
    children: new Set<AbortController>(),
    follow: (): void => {
      for (const each of family.children) each.abort(parent.reason);
    },
  };
  families.set(parent, family);
  if (family.children.add(child).size === 1) parent.addEventListener("abort", family.follow);
  child.signal.addEventListener("abort", () => {
    family.children.delete(child);
    if (family.children.size === 0) parent.removeEventListener("abort", family.follow);
  });
  return child;
}
