import { type Problem, Refusal } from "@/lib/domain/problem";

export interface Failure {
  status: number;
  error: Problem;
}

/** What a caller may learn of an error. Only a refusal is passed on: any other message could quote a secret. */
export function describeFailure(error: unknown): Failure {
  if (error instanceof Refusal) return { status: error.status, error: error.problem };
  console.error(`A request failed: ${traceOf(error)}`);
  return {
    status: 500,
    error: {
      code: "internal_error",
      message: "Tidemark could not complete the request.",
      hint: "Try again. If it fails again, check that the store is up, and see Tidemark's log for the cause.",
    },
  };
}

/** The innermost cause alone, since Drizzle's wrapper lists the parameters of the query that failed. */
function traceOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error.cause instanceof Error ? traceOf(error.cause) : (error.stack ?? error.message);
}
