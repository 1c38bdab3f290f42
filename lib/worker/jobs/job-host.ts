import { messageOf, ProblemError, type Problem } from "../../domain/problem";
import type { MigrationProgress } from "../../store/jobs/verify-cutover";
import type { WorkerLink } from "../../store/workers/worker-link";
import { Stopped } from "../common/errors";
import { childController, pause } from "../common/waiting";
import type { WorkerContext } from "../common/worker-context";
import type { JobSession } from "./job-session";

const SESSION_POLL_MS = 50;
const STORE_RETRY_MS = 500;

/** The sessions of a source, as a job that outlasts them sees them. */
export interface Replication {
  /** Null between sessions. */
  current(): JobSession | null;
  /** The definite error that ended the last. */
  failure(): Problem | null;
  /** For about as long as a pause takes, reports leave the tables out. */
  deferProgress(): void;
  /** Ends the session, and starts no other. */
  end(): Promise<void>;
}

/** What verifications and cutovers run on. */
export class JobHost {
  private readonly asking = new Set<{ sinceMs: number }>();

  constructor(
    readonly worker: WorkerContext,
    readonly replication: Replication,
    private readonly link: WorkerLink,
    /** The worker's own. */
    readonly signal: AbortSignal,
  ) {}

  /** Runs `work` in a session, and again in the next should that one end. `attempt` aborts with either it or `signal`. */
  async withSession<Result>(
    signal: AbortSignal,
    work: (session: JobSession, attempt: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    for (;;) {
      const session = await this.awaitSession(signal);
      const attempt = childController(signal);
      const follow = (): void => {
        attempt.abort(session.signal.reason);
      };
      session.signal.addEventListener("abort", follow, { signal: attempt.signal });
      try {
        return await work(session, attempt.signal);
      } catch (error) {
        signal.throwIfAborted();
        if (!session.signal.aborted) throw error;
      } finally {
        attempt.abort(new Stopped());
      }
    }
  }

  /** How long the oldest open request has waited. */
  get storeWaitMs(): number {
    const [oldest] = this.asking;
    return oldest ? performance.now() - oldest.sinceMs : 0;
  }

  /** Waits for a store that is down: what comes next depends on this. */
  async ask<Result>(request: (link: WorkerLink) => Promise<Result>): Promise<Result> {
    const asked = { sinceMs: performance.now() };
    this.asking.add(asked);
    try {
      for (let isFirst = true; ; isFirst = false) {
        this.signal.throwIfAborted();
        try {
          return await request(this.link);
        } catch (error) {
          if (isFirst) this.worker.log.warn(`A job waits for the store: ${messageOf(error)}`);
          await pause(STORE_RETRY_MS, this.signal);
        }
      }
    } finally {
      this.asking.delete(asked);
    }
  }

  save(progress: MigrationProgress): Promise<void> {
    return this.ask((link) => link.saveMigrationProgress(progress));
  }

  private async awaitSession(signal: AbortSignal): Promise<JobSession> {
    for (;;) {
      signal.throwIfAborted();
      const [session, failure] = [this.replication.current(), this.replication.failure()];
      if (session) return session;
      if (failure) throw new ProblemError(failure);
      await pause(SESSION_POLL_MS, signal);
    }
  }
}
