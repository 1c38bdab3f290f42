import { type Problem, ProblemError, Refusal } from "@/lib/domain/problem";
import { type ActionResult, PAGE_REQUEST_HEADER } from "./protocol";

/** A poll that hangs would leave old figures on the page, looking live. */
const POLL_TIMEOUT_MS = 10_000;

const UNREACHABLE: Problem = {
  code: "unreachable",
  message: "Tidemark does not answer.",
  hint: "Check that it is running, and that this computer can reach it.",
};

/** Where the routes are that only the pages use. */
export const DASHBOARD = "/api/dashboard";

/**
 * Reads as the signed-in user, from the API unless `path` is under `DASHBOARD`. With a body it posts, which keeps
 * connection strings out of addresses.
 */
export async function read<Answer>(path: string, signal: AbortSignal, body?: unknown): Promise<Answer> {
  const response = await fetch(path.startsWith(DASHBOARD) ? path : `/api/v1${path}`, {
    headers: { [PAGE_REQUEST_HEADER]: "1" },
    signal,
    ...(body !== undefined && { method: "POST", body: JSON.stringify(body) }),
  });
  const answer: unknown = await response.json();
  if (response.ok) return answer as Answer;
  const { error = UNREACHABLE } = answer as { error?: Problem };
  throw response.status === 404 ? new Refusal(404, error) : new ProblemError(error);
}

export function poll<Answer>(path: string, signal: AbortSignal): Promise<Answer> {
  return read(path, AbortSignal.any([signal, AbortSignal.timeout(POLL_TIMEOUT_MS)]));
}

/** Of something that the user has just asked for, as opposed to a read. */
export class ActionError extends ProblemError {}

export async function unwrap<Value>(action: Promise<ActionResult<Value>>): Promise<Value> {
  const result = await action.catch(() => ({ error: UNREACHABLE }));
  if ("error" in result) throw new ActionError(result.error);
  return result.value;
}

/** Whatever is not an answer of ours comes from the network, or from a proxy in between. */
export function problemOf(error: Error): Problem {
  return error instanceof ProblemError ? error.problem : UNREACHABLE;
}

export function isNotFound(error: Error | null): boolean {
  return error instanceof Refusal && error.status === 404;
}
