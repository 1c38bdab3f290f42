import type { CutoverResult } from "../../../domain/jobs/cutover";
import { Stopped } from "../../common/errors";
import { childController } from "../../common/waiting";
import { Blocked } from "./checklist";

/** Its signal aborts when the pause has lasted `pause_seconds_max`, counted from its stored start and so across crashes. */
export class PauseLimit {
  readonly signal: AbortSignal;
  /** Until `end`. The job's cancellation does not count. */
  isOverdue = false;
  private readonly controller: AbortController;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly result: Pick<CutoverResult, "pause_started_at">,
    private readonly secondsMax: number | null,
    parent: AbortSignal,
  ) {
    this.controller = childController(parent);
    this.signal = this.controller.signal;
    this.arm();
  }

  /** To be called once the pause has a start. */
  arm(): void {
    const { secondsMax, result } = this;
    if (secondsMax === null || result.pause_started_at === null || this.timer) return;
    const giveUp = (): void => {
      this.isOverdue = true;
      this.controller.abort(
        new Blocked({
          code: "pause_too_long",
          message: `The pause was given up after ${secondsMax} s.`,
          hint: "End long transactions, see which step it had reached, and start again. Or raise pause_seconds_max.",
        }),
      );
    };
    const leftMs = Date.parse(result.pause_started_at) + secondsMax * 1000 - Date.now();
    if (leftMs <= 0) giveUp();
    else this.timer = setTimeout(giveUp, leftMs);
  }

  /** At the point of no return, and when the job ends. */
  end(): void {
    this.isOverdue = false;
    clearTimeout(this.timer);
    this.controller.abort(new Stopped());
  }
}
