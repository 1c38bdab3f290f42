import { Stopped } from "../../common/errors";
import { childController, unlessAborted } from "../../common/waiting";

/** For a question to a server that the source can do without, and that may have gone silent. */
export async function withDeadline<Result>(
  msMax: number,
  parent: AbortSignal,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const controller = childController(parent);
  const timer = setTimeout(() => {
    controller.abort(new Error(`No answer came within ${msMax / 1000} s`));
  }, msMax);
  try {
    return await unlessAborted(work(controller.signal), controller.signal);
  } finally {
    clearTimeout(timer);
    controller.abort(new Stopped());
  }
}
