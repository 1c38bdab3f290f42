import { runtimeStore } from "@/lib/operations/runtime";
import type { ActionResult } from "../_client/protocol";
import { describeFailure } from "./failure";
import { isSignedIn, unauthorized } from "./session";

export type Answer<Value> = Promise<ActionResult<Value>>;

/** Anybody can post to an action, from any page's address, so each one checks the session. */
export async function asAdmin<Value>(
  operation: (store: ReturnType<typeof runtimeStore>) => Promise<Value>,
): Answer<Value> {
  try {
    if (!(await isSignedIn())) throw unauthorized();
    return { value: await operation(runtimeStore()) };
  } catch (thrown) {
    return { error: describeFailure(thrown).error };
  }
}
