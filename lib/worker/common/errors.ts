/** The one place where an error becomes a problem, a remedy and a verdict on trying again. SQLSTATE decides, never wording. */
import type { Logger } from "pino";
import { TableFailure } from "../../destination/apply/apply-changes";
import { DefiniteError, ProblemError, TableError, TransientError, messageOf, type Problem } from "../../domain/problem";
import type { ExportEvent } from "../../export/events";
import type { Gap } from "../../export/states";
import { lacksPassword } from "../../postgres/dial";
import { SQLSTATE, databaseErrorOf, isTooLarge, sqlStateOf } from "../../postgres/sqlstate";

/** Work was ended on purpose. It is nobody's failure. */
export class Stopped extends Error {
  /** `problem` is for a job that ends with it. */
  constructor(readonly problem?: Problem) {
    super(problem?.message);
  }
}

export type Side = "upstream" | "primary" | "destination";

export interface Verdict {
  problem: Problem;
  /** It is a server's or the network's trouble, and no table's. */
  isServerWide: boolean;
  /**
   * `soon`: it should pass with nobody's help. `slowly`: somebody must act, and the work then goes on by itself.
   * `few`: it is a bug, which may be one of timing. `never`: the source stops until it is resumed.
   */
  retry: "soon" | "slowly" | "few" | "never";
}

/** In a row, for work that meets a bug. */
export const BUG_ATTEMPTS_MAX = 3;

const RETRYING = "Tidemark tries again by itself.";

interface Policy extends Omit<Verdict, "problem">, Omit<Problem, "message"> {
  /** `state` is empty for an error that no server sent. */
  matches(state: string, error: unknown): boolean;
  message?: string;
}

const OF_TABLE = { isServerWide: false, retry: "slowly" } as const;

const INTERRUPTED: Policy = {
  // Connection, resources, operator intervention, system, read-only, our own fence.
  matches: (state) => /^($|08|53|57P|58|25006|TM)/.test(state),
  code: "interrupted",
  hint: RETRYING,
  isServerWide: true,
  retry: "soon",
};

const ANY_OTHER: Policy = {
  matches: () => true,
  code: "table_error",
  hint: "Remove the cause and the table goes on by itself, or refresh it.",
  ...OF_TABLE,
};

/** The first that matches counts. */
const POLICIES: Policy[] = [
  {
    matches: (_, error) => isBug(error),
    code: "internal_error",
    hint: "This is a bug in Tidemark. Report it with the stack from the log. Resuming the source, or pausing and resuming it, tries again.",
    isServerWide: false,
    retry: "few",
  },
  {
    matches: (state, error) => state === "53200" && databaseErrorOf(error)?.routine === "LockAcquireExtended",
    code: "table_error",
    hint: "The server has no room for so many locks in one transaction. Raise its max_locks_per_transaction.",
    isServerWide: true,
    retry: "slowly",
  },
  INTERRUPTED,
  {
    matches: (state) => state === SQLSTATE.lockNotAvailable,
    code: "table_locked",
    // The server says only that a timeout has passed.
    message: "Another session holds a lock on the table or on one of its rows.",
    hint: "The table goes on by itself once that session's transaction has ended.",
    isServerWide: false,
    retry: "soon",
  },
  // Serialization, deadlock and cancellation.
  {
    matches: (state) => /^(40|57014)/.test(state),
    code: "conflict",
    hint: RETRYING,
    isServerWide: false,
    retry: "soon",
  },
  {
    matches: (_, error) => isTooLarge(error),
    code: "value_too_large",
    hint: "A row is past a limit of PostgreSQL, such as 1 GB as text. Shorten or delete its largest value upstream, then refresh the table.",
    ...OF_TABLE,
  },
  {
    matches: (state) => state === SQLSTATE.insufficientPrivilege,
    code: "permission_denied",
    hint: "Grant the privilege, or lift row security for the role. The table then goes on by itself.",
    ...OF_TABLE,
  },
  {
    matches: (_, error) => databaseErrorOf(error)?.routine === "CheckCmdReplicaIdentity",
    code: "table_error",
    hint: "The destination publishes this table. Give it REPLICA IDENTITY FULL there, or take it out of that publication. It then goes on by itself.",
    ...OF_TABLE,
  },
  {
    matches: (state) => state.startsWith("23"),
    code: "constraint_violated",
    hint: "Drop or relax the constraint in the destination and the table goes on by itself. If a stray row is in the way, refresh the table.",
    ...OF_TABLE,
  },
  {
    matches: (state) => state.startsWith("22"),
    code: "value_rejected",
    hint: "A value does not fit the destination's type or encoding. Change that, or correct the value upstream and refresh the table.",
    ...OF_TABLE,
  },
];

/** For the problems that waiting does not mend: a table that meets one follows a change, or has a gap of that cause. */
const REMEDIES: Partial<Record<Problem["code"], "follow" | Exclude<Gap["cause"], "loop">>> = {
  schema_changed: "follow",
  incomplete_change: "missed",
  publication_changed: "missed",
  change_too_large: "missed",
  undecodable_change: "missed",
  rule_changed: "own_step",
  parked_limit: "overflow",
};

function unwrap(error: unknown): unknown {
  return error instanceof TableFailure ? unwrap(error.cause) : error;
}

function isBug(error: unknown): error is Error {
  return error instanceof TypeError || error instanceof ReferenceError || error instanceof RangeError;
}

export function logIfBug(log: Logger, failure: unknown): void {
  const error = unwrap(failure);
  if (isBug(error)) log.error({ stack: error.stack }, `A bug in Tidemark: ${error.message}`);
}

/** The server's detail is left out: it quotes users' rows, which the store and the log must not hold. */
function verdictOf({ code, hint, message, isServerWide, retry }: Policy, error: unknown): Verdict {
  return {
    problem: { code, message: message ?? messageOf(databaseErrorOf(error) ?? error), hint },
    isServerWide,
    retry,
  };
}

export function judgeError(failure: unknown): Verdict {
  const error = unwrap(failure);
  if (error instanceof TableError) return { problem: error.problem, ...OF_TABLE };
  if (error instanceof ProblemError)
    return { problem: error.problem, isServerWide: true, retry: error instanceof DefiniteError ? "never" : "soon" };
  const state = sqlStateOf(error) ?? "";
  return verdictOf(POLICIES.find((policy) => policy.matches(state, error)) ?? ANY_OTHER, error);
}

/** For an error that ended a session, and so is no table's. What is not known to last is retried, which can lose nothing. */
export function judgeSourceError(failure: unknown): Verdict {
  const [error, verdict] = [unwrap(failure), judgeError(failure)];
  if (error instanceof ProblemError || verdict.retry === "few") return verdict;
  if (verdict.problem.code !== "permission_denied") return verdictOf(INTERRUPTED, error);
  return {
    problem: { ...verdict.problem, hint: "Grant it, then resume the source." },
    isServerWide: true,
    retry: "never",
  };
}

/** Whether no retry mends it, but only a change of schema or a refresh. */
export function needsRemedy({ code }: Problem): boolean {
  return code in REMEDIES;
}

/** What it means for a table that its changes met this problem. */
export function eventFor(problem: Problem): ExportEvent {
  const remedy = REMEDIES[problem.code];
  if (!remedy) return { type: "failed", work: "apply", problem };
  if (remedy === "follow") return { type: "altered", notice: problem.message };
  return { type: "lost_changes", gap: { cause: remedy, problem } };
}

export function connectionError(side: Side, error: unknown): Error {
  const message = `The ${side} cannot be reached: ${messageOf(error)}`;
  // A source may have a password file for each server.
  if (error instanceof TransientError && lacksPassword(error)) return new TransientError({ ...error.problem, message });
  if (error instanceof ProblemError || (isBug(error) && !("code" in error))) return error;
  const state = sqlStateOf(error) ?? "";
  if (state.startsWith("28") || state === SQLSTATE.invalidDatabase || state === SQLSTATE.insufficientPrivilege)
    return new DefiniteError({
      code: `${side}_refused`,
      message,
      hint: "Correct the connection string, the role or pg_hba.conf, then resume the source.",
    });
  return new TransientError({ code: `${side}_unreachable`, message, hint: RETRYING }, { cause: error });
}

export function schemaChanged(changes: readonly string[]): Problem {
  return {
    code: "schema_changed",
    message: changes.join(" "),
    hint: "A refresh gives the destination table its new shape and rows.",
  };
}

export function changedMeanwhile(): TransientError {
  const message = "The table was altered again while its change was being followed.";
  return new TransientError({ code: "table_changed", message, hint: RETRYING });
}
