import type { ProblemCode } from "./problem-codes";

/** An error or a warning as users see it: a stable code, the cause and the remedy. */
export interface Problem {
  code: ProblemCode;
  message: string;
  hint: string;
  /** Of an `invalid_request`. */
  fields?: FieldFault[];
}

/** What is wrong with one field of a request, so that a form can say so there and in its own units. */
export interface FieldFault {
  /** Its path, such as `pgbouncer.urls[0]`. Empty for the request as a whole. */
  field: string;
  message: string;
  /** The bound that a number has passed. It may have that value itself. */
  minimum?: number;
  maximum?: number;
}

export class ProblemError extends Error {
  constructor(
    readonly problem: Problem,
    options?: ErrorOptions,
  ) {
    super(problem.message, options);
  }
}

/** Trying again cannot help: the source stops until somebody acts. */
export class DefiniteError extends ProblemError {}

/** Expected to pass by itself: the work is tried again with back-off. */
export class TransientError extends ProblemError {}

/** Concerns one table, and stops no other. */
export class TableError extends ProblemError {}

export type RefusalStatus = 400 | 401 | 403 | 404 | 405 | 408 | 409 | 413 | 422 | 429;

/** A request that was turned down, with nothing changed. */
export class Refusal extends ProblemError {
  constructor(
    readonly status: RefusalStatus,
    problem: Problem,
    options?: ErrorOptions,
  ) {
    super(problem, options);
  }
}

export function messageOf(error: unknown): string {
  // Node reports a refused connection to a name with several addresses as an AggregateError with no message.
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}
