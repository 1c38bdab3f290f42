/** What comes of a task's failure: when it is tried again, and whether it becomes its tables' error. */
import type { Backoff } from "../../../domain/backoff";
import type { ExportEvent, FailedWork } from "../../../export/events";
import { problemOf } from "../../../export/status";
import { BUG_ATTEMPTS_MAX, eventFor, judgeError, logIfBug } from "../../common/errors";
import { culpritOf } from "../../ledger/culprit";
import type { Export } from "../../ledger/export";
import type { TableEvent } from "../../ledger/ledger";
import { recordEvents, type SourceScope } from "../../ledger/scope";
import type { TaskRunner } from "../../ledger/task-runner";

interface Retrying extends Backoff {
  /** A task that fails late has cost the servers much. It then rests so many times as long as it worked, up to `restMsMax`. */
  restRatio?: number;
  restMsMax?: number;
}

interface FailurePolicy {
  /** After a failure that should pass by itself, and after any other. */
  soon: Retrying;
  slowly: Retrying;
  /** Null where a failure is only ever a warning. */
  shownAs: FailedWork | null;
  /** How many of those that should pass, in a row, make the table's error: conflicts of its own, and servers' troubles. */
  conflictsShown?: number;
  interruptionsShown?: number;
  /** Its tables are tried again together, whichever failed. */
  failsAsOne?: boolean;
}

const COPY_SOON = { firstMs: 250, longestMs: 10_000 };
const COPY_SLOWLY = { firstMs: 1000, longestMs: 30_000, restRatio: 4 };
const REPLAY = { firstMs: 250, longestMs: 3000 };
const DDL = { firstMs: 100, longestMs: 5000 };
const CLEAN = { firstMs: 1000, longestMs: 60_000 };

export const FAILURE_POLICIES = {
  copy: { soon: { ...COPY_SOON, restRatio: 1, restMsMax: 60_000 }, slowly: COPY_SLOWLY, shownAs: "copy" },
  refresh: { soon: COPY_SOON, slowly: COPY_SLOWLY, shownAs: "refresh", conflictsShown: 5, interruptionsShown: 5 },
  catch_up: { soon: REPLAY, slowly: { ...REPLAY, restRatio: 10 }, shownAs: "apply", conflictsShown: 1 },
  schema_change: { soon: DDL, slowly: { ...DDL, restRatio: 4 }, shownAs: "schema_change", failsAsOne: true },
  retire: { soon: DDL, slowly: DDL, shownAs: null },
  clean: { soon: CLEAN, slowly: CLEAN, shownAs: null },
} satisfies Record<string, FailurePolicy>;

export type ScheduledKind = keyof typeof FAILURE_POLICIES;

export async function recordFailure(
  scope: SourceScope & { tasks: TaskRunner },
  { kind, tables, workedMs }: { kind: ScheduledKind; tables: readonly Export[]; workedMs: number },
  error: unknown,
): Promise<void> {
  logIfBug(scope.worker.log, error);
  const policy: FailurePolicy = FAILURE_POLICIES[kind];
  const { problem, retry, isServerWide } = judgeError(error);
  const { restRatio = 0, restMsMax = Infinity, ...backoff } = retry === "soon" ? policy.soon : policy.slowly;
  const shownAfter = retry === "soon" ? (isServerWide ? policy.interruptionsShown : policy.conflictsShown) : 1;
  const event: ExportEvent | null =
    policy.shownAs &&
    (policy.shownAs === "apply" ? eventFor(problem) : { type: "failed", work: policy.shownAs, problem });

  // The others are tried again at once, without the table that stopped them.
  const culprit = policy.failsAsOne ? undefined : culpritOf(error, tables);
  const failed = culprit ? [culprit] : tables;
  const events = failed.flatMap((table): TableEvent[] => {
    const next = scope.tasks.retryOf(table, kind);
    next.later(backoff, Math.min(workedMs * restRatio, restMsMax));
    next.bugs = retry === "few" ? next.bugs + 1 : 0;
    if (next.bugs >= BUG_ATTEMPTS_MAX) next.atMs = Infinity;
    return event && next.failures >= (shownAfter ?? Infinity) ? [[table, event]] : [];
  });
  await recordEvents(scope, events);
  if (kind === "clean") return;
  const warning =
    kind === "refresh" ? { ...problem, message: `The refresh did not finish: ${problem.message}` } : problem;
  for (const table of failed) table.obstacle = problemOf(table.record)?.message === problem.message ? null : warning;
}
