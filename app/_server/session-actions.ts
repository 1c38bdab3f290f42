"use server";

import { redirect } from "next/navigation";
import { Refusal } from "@/lib/domain/problem";
import { type Answer, answerWith } from "./action";
import { endSession, startSession } from "./session";

export async function signInAction(token: unknown): Answer<null> {
  return answerWith(async () => {
    if (typeof token === "string" && (await startSession(token))) return null;
    throw new Refusal(401, {
      code: "wrong_token",
      message: "That token is wrong, or has been revoked.",
      hint: "Open the sign-in link that Tidemark printed, or paste the value of TIDEMARK_TOKEN or a token that an admin made for you.",
    });
  });
}

export async function signOutAction(): Promise<void> {
  await endSession();
  redirect("/sign-in");
}
