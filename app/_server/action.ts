import { operateAs, type runtimeStore } from "@/lib/operations/runtime";
import type { ActionResult } from "../_client/protocol";
import { describeFailure } from "./failure";
import { authorize, currentViewer } from "./session";

export type Answer<Value> = Promise<ActionResult<Value>>;

export async function answerWith<Value>(work: () => Promise<Value>): Answer<Value> {
  try {
    return { value: await work() };
  } catch (thrown) {
    return { error: describeFailure(thrown).error };
  }
}

/** Anybody can post to an action, from any page's address, so each one checks the session. */
export function asAdmin<Value>(operation: (store: ReturnType<typeof runtimeStore>) => Promise<Value>): Answer<Value> {
  return answerWith(async () => operateAs(authorize(await currentViewer(), "admin").name, operation));
}
