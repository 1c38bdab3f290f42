/** The one place where an error becomes a verdict. SQLSTATE decides, never a message's wording. */
import { TableFailure } from "../../destination/apply/apply-changes";
import { DefiniteError, ProblemError, TableError, TransientError, messageOf, type Problem } from "../../domain/problem";
import { SQLSTATE, databaseErrorOf, isTooLarge, sqlStateOf } from "../../postgres/sqlstate";

/** Work was ended on purpose. It is nobody's failure. */
export class Stopped extends Error {}

export type Side = "upstream" | "primary" | "destination";

const RETRYING = "Tidemark tries again by itself.";
/** Connection, resources, operator intervention, system, read-only, our own fence: nothing about any one table. */
const SERVER_STATES = /^(08|53|57P|58|25006|TM)/;
/** Serialization and deadlock, lock timeout, cancellation. */
const PASSING_STATES = /^(40|55P03|57014)/;

/** The server says only that a timeout has passed. */
const LOCKED: Problem = {
  code: "table_locked",
  message: "Another session holds a lock on the table or on one of its rows.",
  hint: "The table goes on by itself once that session's transaction has ended.",
};

function unwrap(error: unknown): unknown {
  return error instanceof TableFailure ? error.cause : error;
}

/** The server's detail is left out: it quotes users' rows, which the store and the log must not hold. */
function databaseProblem(code: string, error: unknown, hint: string): Problem {
  return { code, message: messageOf(databaseErrorOf(error) ?? error), hint };
}

export function connectionError(side: Side, error: unknown): ProblemError {
  if (error instanceof ProblemError) return error;
  const state = sqlStateOf(error) ?? "";
  const message = `The ${side} cannot be reached: ${messageOf(error)}`;
  if (state.startsWith("28") || state === SQLSTATE.invalidDatabase || state === SQLSTATE.insufficientPrivilege)
    return new DefiniteError({
      code: `${side}_refused`,
      message,
      hint: "Correct the connection string, the role or pg_hba.conf, then resume the source.",
    });
  return new TransientError({ code: `${side}_unreachable`, message, hint: RETRYING }, { cause: error });
}

/** For an error that ended a session. What is not known to be definite is retried, which can lose nothing. */
export function judgeSourceError(failure: unknown): { problem: Problem; isDefinite: boolean } {
  const error = unwrap(failure);
  if (error instanceof ProblemError) return { problem: error.problem, isDefinite: error instanceof DefiniteError };
  if (sqlStateOf(error) === SQLSTATE.insufficientPrivilege)
    return {
      problem: databaseProblem("permission_denied", error, "Grant it, then resume the source."),
      isDefinite: true,
    };
  return { problem: databaseProblem("interrupted", error, RETRYING), isDefinite: false };
}

export interface TableVerdict {
  problem: Problem;
  /** It is a server's or the network's trouble, and no table's. */
  isServerWide: boolean;
  /** It should go away with nobody's help. */
  isPassing: boolean;
}

export function judgeTableError(failure: unknown): TableVerdict {
  const error = unwrap(failure);
  if (error instanceof ProblemError) {
    const isOwn = error instanceof TableError;
    return { problem: error.problem, isServerWide: !isOwn, isPassing: !isOwn };
  }
  const state = sqlStateOf(error);
  if (state === undefined || SERVER_STATES.test(state))
    return { problem: databaseProblem("interrupted", error, RETRYING), isServerWide: true, isPassing: true };
  const [code, hint] = tableRemedy(state, error);
  const problem = state === SQLSTATE.lockNotAvailable ? LOCKED : databaseProblem(code, error, hint);
  return { problem, isServerWide: false, isPassing: PASSING_STATES.test(state) };
}

function tableRemedy(state: string, error: unknown): [code: string, hint: string] {
  if (isTooLarge(error))
    return [
      "value_too_large",
      "A row is past a limit of PostgreSQL, such as 1 GB as text. Shorten or delete its largest value upstream, then refresh the table.",
    ];
  if (PASSING_STATES.test(state)) return ["conflict", RETRYING];
  if (state === SQLSTATE.insufficientPrivilege)
    return [
      "permission_denied",
      "Grant the privilege, or lift row security for the role. The table then goes on by itself.",
    ];
  if (state === SQLSTATE.notInPrerequisiteState && databaseErrorOf(error)?.routine === "CheckCmdReplicaIdentity")
    return [
      "table_error",
      "The destination publishes this table. Give it REPLICA IDENTITY FULL there, or take it out of that publication. It then goes on by itself.",
    ];
  if (state.startsWith("23"))
    return [
      "constraint_violated",
      "Drop or relax the constraint in the destination and the table goes on by itself. If a stray row is in the way, refresh the table.",
    ];
  if (state.startsWith("22"))
    return [
      "value_rejected",
      "A value does not fit the destination's type or encoding. Change that, or correct the value upstream and refresh the table.",
    ];
  return ["table_error", "Remove the cause and the table goes on by itself, or refresh it."];
}

export function schemaChanged(changes: readonly string[]): Problem {
  return {
    code: "schema_changed",
    message: changes.join(" "),
    hint: "A refresh gives the destination table its new shape and rows.",
  };
}

/** After these, the table's changes are of no use until it has been copied again. */
export function callsForRefresh({ code }: Problem): boolean {
  return ["schema_changed", "incomplete_change", "publication_changed", "parked_limit"].includes(code);
}

/** Of a table that needs a refresh. A kept one gets it only where Tidemark's own step caused the need. */
export function isRefreshedUnasked(cause: Problem | null, isKept: boolean): boolean {
  if (cause?.code === "replication_loop") return false;
  return !isKept || cause?.code === "recovering" || cause?.code === "identity_changed";
}
