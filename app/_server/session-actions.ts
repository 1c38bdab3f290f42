"use server";

import { redirect } from "next/navigation";
import type { ActionResult } from "../_client/protocol";
import { isAdminToken, secretsFromEnvironment } from "./credentials";
import { endSession, startSession } from "./session";

export async function signInAction(token: unknown): Promise<ActionResult<null>> {
  if (typeof token !== "string" || !isAdminToken(secretsFromEnvironment(), token)) {
    return {
      error: {
        code: "wrong_token",
        message: "That is not the admin token.",
        hint: "Open the sign-in link that Tidemark printed, or paste the value of TIDEMARK_TOKEN.",
      },
    };
  }
  await startSession();
  return { value: null };
}

export async function signOutAction(): Promise<void> {
  await endSession();
  redirect("/sign-in");
}
