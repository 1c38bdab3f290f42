/** Waiting, with live progress on a terminal. Nothing here changes anything, so Ctrl-C only ends the waiting. */
import { setTimeout as sleep } from "node:timers/promises";
import { WAIT_SECONDS_MAX } from "../../domain/limits";
import type { Job } from "../../domain/views/job-view";
import type { SourceView, WaitView } from "../../domain/views/view";
import { segment, sourceRoute, type Api } from "./api";
import { EXIT, Failure, type ExitCode } from "./failure";
import { exitCodeOfJob, jobLines } from "./job-lines";
import { printMove } from "./read-move";
import { statusLines } from "./source-lines";
import { problemLines, toned, type Line } from "./text";
import type { Client } from "./verb";

const POLL_MS = 500;
/** Long enough for Tidemark to restart. */
const OUTAGE_MS_MAX = 60_000;
/** For the answer to a `wait` that has used up its time. */
const ANSWER_SECONDS = 10;

interface Watch<State> {
  read(): Promise<State>;
  draw(state: State, rows: number): Line[];
  isOver(state: State): boolean;
  /** Cuts the pause between two readings short. */
  wake?: Promise<unknown>;
}

/** Reads and draws until it is over, and gives the last reading. Once Tidemark has answered, it may be away a while. */
export async function watch<State>({ terminal }: Client, watched: Watch<State>): Promise<State> {
  let state = await watched.read();
  if (watched.isOver(state)) return state;
  const view = await terminal.live();
  let [readAt, notice]: [number, Line[]] = [Date.now(), []];
  try {
    while (!watched.isOver(state)) {
      view.show((rows) => [...notice, ...watched.draw(state, rows - notice.length)]);
      await Promise.race([sleep(POLL_MS), ...(watched.wake ? [watched.wake] : [])]);
      try {
        state = await watched.read();
        [readAt, notice] = [Date.now(), []];
      } catch (error) {
        if (!isOutage(error) || Date.now() - readAt > OUTAGE_MS_MAX) throw error;
        notice = [[toned("yellow", "Tidemark does not answer. Trying again; these figures are out of date.")]];
      }
    }
    return state;
  } finally {
    view.end();
  }
}

/** Prints a job as it is, and gives the exit code that it stands for. */
export async function reportJob(client: Client, job: Job): Promise<ExitCode> {
  const { terminal } = client;
  terminal.result(job, jobLines(job));
  if (job.error) terminal.note(problemLines(toned("red", "tidemark:"), job.error));
  if (job.kind === "cutover" && job.status !== "running") await printMove(client, job.source);
  return exitCodeOfJob(job);
}

export async function followJob(client: Client, started: Job, timeoutSeconds = Infinity): Promise<ExitCode> {
  const { api, terminal } = client;
  const deadline = Date.now() + timeoutSeconds * 1000;
  const { job } = await watch<{ job: Job; source: SourceView | null }>(client, {
    read: async () => ({
      job: await api.get<Job>(`/jobs/${segment(started.id)}`),
      source: terminal.isLive && started.kind === "refresh" ? await api.get(sourceRoute(started.source)) : null,
    }),
    draw: ({ job, source }, rows) => [...jobLines(job), ...(source ? statusLines(source, rows - 1) : [])],
    isOver: ({ job }) => job.status !== "running" || Date.now() >= deadline,
  });
  if (job.status !== "running") return reportJob(client, job);
  throw new Failure(EXIT.timeout, {
    code: "timeout",
    message: `The ${job.kind} job is still running after ${timeoutSeconds} s, and goes on.`,
    hint: `Follow it with: tidemark job ${job.id} --wait`,
  });
}

export interface WaitRequest {
  tables?: string[];
  relative_to?: "primary";
}

export async function awaitCatchUp(
  client: Client,
  name: string,
  request: WaitRequest,
  timeoutSeconds = Infinity,
): Promise<WaitView> {
  const caughtUp = requestWait(client.api, name, request, timeoutSeconds);
  if (client.terminal.isLive) {
    let isOver = false;
    const wake = Promise.allSettled([caughtUp]).then(() => (isOver = true));
    await watch(client, {
      read: () => client.api.get<SourceView>(sourceRoute(name)),
      draw: statusLines,
      isOver: () => isOver,
      wake,
    });
  }
  return caughtUp;
}

/** A request that is sent again reads a later position, and so promises no less than the first. */
async function requestWait(api: Api, name: string, request: WaitRequest, timeoutSeconds: number): Promise<WaitView> {
  const deadline = Date.now() + timeoutSeconds * 1000;
  for (let left = timeoutSeconds; ; left = Math.max(1, Math.round((deadline - Date.now()) / 1000))) {
    const timeout_seconds = Math.min(left, WAIT_SECONDS_MAX);
    try {
      const body = { ...request, timeout_seconds };
      return await api.send("POST", sourceRoute(name, "/wait"), body, timeout_seconds + ANSWER_SECONDS);
    } catch (error) {
      if (!(error instanceof Failure) || error.exitCode !== EXIT.timeout) throw error;
      if (left > WAIT_SECONDS_MAX) continue;
      throw new Failure(EXIT.timeout, {
        ...error.problem,
        hint: "Give a longer --timeout, or name only the tables that you need.",
      });
    }
  }
}

function isOutage(error: unknown): boolean {
  return error instanceof Failure && error.exitCode === EXIT.unreachable;
}
