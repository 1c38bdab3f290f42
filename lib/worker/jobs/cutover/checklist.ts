import { backoffMs, type Backoff } from "../../../domain/backoff";
import {
  stepsOf,
  type CutoverRequest,
  type CutoverResult,
  type CutoverStep,
  type CutoverStepName,
  type NotCarried,
} from "../../../domain/jobs/cutover";
import type { OpenJob } from "../../../domain/jobs/job";
import { addNotCarried, blockedProblem } from "../../../domain/jobs/not-carried";
import { withPausePart } from "../../../domain/jobs/pause-estimate";
import { ProblemError, type Problem } from "../../../domain/problem";
import type { MigrationProgress } from "../../../store/jobs/verify-cutover";
import { judgeError } from "../../common/errors";
import { pause } from "../../common/waiting";
import type { JobHost } from "../job-host";

const RETRY: Backoff = { firstMs: 100, longestMs: 3000 };

/** Something stands in the way that only the user can remove. */
export class Blocked extends ProblemError {}

function newResult(request: CutoverRequest): CutoverResult {
  return {
    rehearsal: request.rehearse,
    ready: null,
    safe_to_switch: false,
    pause_started_at: null,
    pause_seconds: null,
    pause_estimate: null,
    offset: null,
    reverse_source: null,
    steps: stepsOf(request).map((step) => ({ step, status: "pending", detail: null })),
    writers: [],
    not_carried: [],
  };
}

/** A cutover's progress, which is stored with its job before each step. */
export class Checklist {
  readonly result: CutoverResult;
  private current: CutoverStepName = "inspect";

  constructor(
    private readonly host: JobHost,
    private readonly job: OpenJob<"cutover">,
  ) {
    this.result = structuredClone(job.result) ?? newResult(job.request);
  }

  statusOf(name: CutoverStepName): CutoverStep["status"] | undefined {
    return this.result.steps.find(({ step }) => step === name)?.status;
  }

  mark(step: CutoverStepName, status: CutoverStep["status"], detail: string | null): void {
    this.result.steps = this.result.steps.map((one) => (one.step === step ? { step, status, detail } : one));
  }

  skip(steps: readonly CutoverStepName[], detail: string): void {
    for (const step of steps) if (this.statusOf(step) === "pending") this.mark(step, "skipped", detail);
  }

  notCarried(items: readonly NotCarried[]): void {
    this.result.not_carried = addNotCarried(this.result.not_carried, items);
  }

  /** Throws if something that is not carried blocks, and the request does not accept it. */
  refuseBlockers(): void {
    const problem = blockedProblem(this.result.not_carried, this.job.request.accept);
    if (problem) throw new Blocked(problem);
  }

  /** Notes something that the pause will have to do. */
  estimate(cause: string, seconds: number | null): void {
    this.result.pause_estimate = withPausePart(this.result.pause_estimate, cause, seconds);
  }

  /** Notes how long `work` takes, which the pause will do again. */
  async timed<Result>(cause: string, work: () => Promise<Result>): Promise<Result> {
    const startedAtMs = performance.now();
    const result = await work();
    this.estimate(cause, (performance.now() - startedAtMs) / 1000);
    return result;
  }

  /** The pause has lasted until now. */
  timePause(): void {
    const { pause_started_at } = this.result;
    this.result.pause_seconds = pause_started_at === null ? null : (Date.now() - Date.parse(pause_started_at)) / 1000;
  }

  get progress(): MigrationProgress {
    return { job: { id: this.job.id, update: { status: "running", phase: this.current, result: this.result } } };
  }

  save(progress: MigrationProgress = {}): Promise<void> {
    return this.host.save({ ...this.progress, ...progress });
  }

  async begin(step: CutoverStepName): Promise<void> {
    this.current = step;
    this.mark(step, "running", null);
    await this.save();
  }

  /** Runs `work`, which gives the step's detail. */
  async step(step: CutoverStepName, work: () => Promise<string>): Promise<void> {
    await this.begin(step);
    this.mark(step, "done", await work());
  }

  /** Runs `work` again after an error that should pass, and shows that error meanwhile. */
  async persevere<Result>(attemptsMax: number, signal: AbortSignal, work: () => Promise<Result>): Promise<Result> {
    for (let attempts = 1; ; attempts++) {
      try {
        return await work();
      } catch (error) {
        signal.throwIfAborted();
        const { problem, retry } = judgeError(error);
        if (error instanceof Blocked || retry !== "soon" || attempts >= attemptsMax) throw error;
        this.mark(this.current, "running", `Trying again: ${problem.message}`);
        await this.save();
        await pause(backoffMs(RETRY, attempts), signal);
      }
    }
  }

  block({ message, hint }: Problem): void {
    this.mark(this.current, "blocked", `${message} ${hint}`);
  }

  succeed(): Promise<void> {
    return this.save({ job: { id: this.job.id, update: { status: "succeeded", result: this.result } } });
  }

  fail(error: Problem): Promise<void> {
    this.block(error);
    const message = `The ${this.result.rehearsal ? "rehearsal" : "cutover"} stopped. ${error.message}`;
    return this.save({
      job: { id: this.job.id, update: { status: "failed", error, result: this.result } },
      events: [{ level: "warning", code: error.code, message }],
    });
  }
}
