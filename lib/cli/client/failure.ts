import { ProblemError, type Problem } from "../../domain/problem";

/** Scripts rely on these numbers. */
export const EXIT = {
  ok: 0,
  refused: 1,
  usage: 2,
  unreachable: 3,
  denied: 4,
  notFound: 5,
  timeout: 6,
  negative: 7,
} as const;

export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

export const EXIT_CODES_HELP = `
Exit codes:
  0  done
  1  refused, or the job failed
  2  wrong arguments, or a fault in the file
  3  Tidemark cannot be reached, or has failed
  4  the token is missing, wrong or read-only
  5  no such source, job, token, webhook or leftover
  6  the time ran out
  7  the answer is no: tables differ, or a check or rehearsal found trouble`;

/** Ends a verb with a cause, a remedy and an exit code. */
export class Failure extends ProblemError {
  constructor(
    readonly exitCode: ExitCode,
    problem: Problem,
  ) {
    super(problem);
  }
}

export function usageFailure(message: string, hint: string): Failure {
  return new Failure(EXIT.usage, { code: "usage", message, hint });
}

export function exitCodeOfStatus(status: number): ExitCode {
  if (status >= 500) return EXIT.unreachable;
  if (status === 401 || status === 403) return EXIT.denied;
  if (status === 404) return EXIT.notFound;
  return status === 408 ? EXIT.timeout : EXIT.refused;
}
