import type { Problem } from "../../domain/problem";

const INTERRUPTIONS_MIN = 3;
const STALLED_MS_MIN = 10_000;

interface Standing {
  /** The largest share of its pages that the copy has ever had. */
  share: number;
  /** Since it last made headway. */
  interruptions: number;
  firstInterruptedAtMs: number;
  warning: Problem | null;
}

/** Tells which copies are interrupted again and again, and get no further. By the id of their export. */
export class CopyStalls {
  private readonly standings = new Map<string, Standing>();
  /** The keys that were left to read again, when the last slice began. */
  private readonly backlogs = new Map<string, { keys: number; hasGrown: boolean }>();

  warningOf(id: string): Problem | null {
    return this.standings.get(id)?.warning ?? null;
  }

  noteBacklog(id: string, keys: number): void {
    this.backlogs.set(id, { keys, hasGrown: keys >= (this.backlogs.get(id)?.keys ?? Infinity) });
  }

  isOutrun(id: string): boolean {
    return this.backlogs.get(id)?.hasGrown ?? false;
  }

  /** Pages that are read again after a new start are no headway. Without `share`, the step was of another kind. */
  advanced(id: string, share?: number): void {
    const known = this.standings.get(id)?.share ?? 0;
    if (share !== undefined) this.backlogs.delete(id);
    if (share === undefined ? this.isOutrun(id) : share <= known) return;
    this.standings.set(id, { share: share ?? known, interruptions: 0, firstInterruptedAtMs: 0, warning: null });
  }

  /** Gives the warning, if this makes it a stall. */
  interrupted(id: string, cause: Pick<Problem, "message">, nowMs: number): Problem | null {
    const before = this.standings.get(id);
    const interruptions = (before?.interruptions ?? 0) + 1;
    const firstInterruptedAtMs = before?.interruptions ? before.firstInterruptedAtMs : nowMs;
    const isStalled = interruptions >= INTERRUPTIONS_MIN && nowMs - firstInterruptedAtMs >= STALLED_MS_MIN;
    const warning: Problem | null = isStalled
      ? {
          code: "copy_stalled",
          message: `The copy makes no headway, since it is interrupted again and again. The last time: ${cause.message}`,
          hint: "Remove that cause, or keep it away until the copy has ended. A table with a key goes on from where it was.",
        }
      : null;
    this.standings.set(id, { share: before?.share ?? 0, interruptions, firstInterruptedAtMs, warning });
    return before?.warning ? null : warning;
  }

  forget(id: string): void {
    this.standings.delete(id);
    this.backlogs.delete(id);
  }
}
