/** How work is cut so that it fits `snapshot_seconds_max`, and so that an interruption costs little. No I/O. */
import type { Definition } from "../../domain/source/definition";

const STEP_MS_MAX = 1000;
const GROWTH_MAX = 4;

export interface SliceTiming {
  /** What one step, such as a range, should take. */
  stepMs: number;
  /** From this age of a snapshot on, no step begins under it. */
  endingMs: number;
  /** At this age, the steps that are left are cut off. */
  cutMs: number;
}

export function sliceTimingOf({ snapshot_seconds_max }: Pick<Definition, "snapshot_seconds_max">): SliceTiming {
  const lifeMs = snapshot_seconds_max * 1000;
  const stepMs = Math.min(STEP_MS_MAX, lifeMs / 10);
  return { stepMs, endingMs: lifeMs - 4 * stepMs, cutMs: lifeMs - stepMs };
}

/** The size of the next step, after one of `size` took `tookMs`. */
export function nextStepSize(size: number, tookMs: number, { stepMs }: SliceTiming): number {
  return Math.max(1, Math.floor(size * Math.min(GROWTH_MAX, stepMs / Math.max(1, tookMs))));
}
