import { cookies, headers } from "next/headers";
import { redirect } from "next/navigation";
import { Refusal } from "@/lib/domain/problem";
import {
  issueSession,
  isValidSession,
  secretsFromEnvironment,
  SESSION_SECONDS,
  sessionCookieName,
} from "./credentials";

export async function isSignedIn(): Promise<boolean> {
  const jar = await cookies();
  const secrets = secretsFromEnvironment();
  return isValidSession(secrets, jar.get(sessionCookieName(secrets))?.value ?? "", Date.now());
}

/** Each page calls this itself: a layout is not rendered again when the browser moves between its pages. */
export async function requireSession(path: string): Promise<void> {
  if (await isSignedIn()) return;
  redirect(path === "/" ? "/sign-in" : `/sign-in?${new URLSearchParams({ next: path }).toString()}`);
}

export async function startSession(): Promise<void> {
  const secrets = secretsFromEnvironment();
  (await cookies()).set(sessionCookieName(secrets), issueSession(secrets, Date.now()), {
    httpOnly: true,
    sameSite: "lax",
    secure: (await headers()).get("origin")?.startsWith("https:"),
    maxAge: SESSION_SECONDS,
  });
}

export async function endSession(): Promise<void> {
  (await cookies()).delete(sessionCookieName(secretsFromEnvironment()));
}

export function unauthorized(): Refusal {
  return new Refusal(401, {
    code: "unauthorized",
    message: "The admin token is missing or wrong.",
    hint: "Sign in, or send the header `Authorization: Bearer TOKEN`. The token is TIDEMARK_TOKEN, or the one in the link that Tidemark printed.",
  });
}
