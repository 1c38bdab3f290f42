import { cookies, headers } from "next/headers";
import { redirect } from "next/navigation";
import { cache } from "react";
import { type Role, SESSION_SECONDS, type Viewer } from "@/lib/domain/access";
import { CLIENT_ADDRESS_HEADER } from "@/lib/domain/client-address";
import { Refusal } from "@/lib/domain/problem";
import {
  type Attempt,
  closeBrowserSession,
  openBrowserSession,
  viewerOfSession,
} from "@/lib/operations/access/authenticate";
import { runtimeSecrets, runtimeStore } from "@/lib/operations/runtime";
import { sessionCookieName } from "@/lib/operations/access/credentials";

async function sessionCookie(): Promise<string | undefined> {
  return (await cookies()).get(sessionCookieName(runtimeSecrets()))?.value;
}

/** Who is signed in, or null. The store is asked once for each rendering. */
export const currentViewer = cache(async (): Promise<Viewer | null> => {
  const cookie = await sessionCookie();
  return cookie ? viewerOfSession(runtimeStore(), runtimeSecrets(), cookie) : null;
});

/** Each page calls this itself: a layout is not rendered again when the browser moves between its pages. */
export async function requireSession(path: string): Promise<Viewer> {
  const viewer = await currentViewer();
  if (viewer) return viewer;
  redirect(path === "/" ? "/sign-in" : `/sign-in?${new URLSearchParams({ next: path }).toString()}`);
}

export async function attemptWith(token: string): Promise<Attempt> {
  return { token, address: (await headers()).get(CLIENT_ADDRESS_HEADER) ?? "" };
}

/** False for a wrong token. A session that this browser already had ends. */
export async function startSession(token: string): Promise<boolean> {
  const cookie = await openBrowserSession(runtimeStore(), runtimeSecrets(), await attemptWith(token));
  if (cookie === null) return false;
  await endSession();
  (await cookies()).set(sessionCookieName(runtimeSecrets()), cookie, {
    httpOnly: true,
    sameSite: "lax",
    secure: (await headers()).get("origin")?.startsWith("https:"),
    maxAge: SESSION_SECONDS,
  });
  return true;
}

export async function endSession(): Promise<void> {
  const cookie = await sessionCookie();
  if (!cookie) return;
  await closeBrowserSession(runtimeStore(), cookie);
  (await cookies()).delete(sessionCookieName(runtimeSecrets()));
}

/** Refuses a stranger, and a read-only token where `role` is admin. */
export function authorize(viewer: Viewer | null, role: Role): Viewer {
  if (!viewer)
    throw new Refusal(401, {
      code: "unauthorized",
      message: "The token is missing, wrong or revoked.",
      hint: "Sign in, or send the header `Authorization: Bearer TOKEN`. Use a named token, TIDEMARK_TOKEN, or the one in the link that Tidemark printed.",
    });
  if (role === "admin" && viewer.role !== "admin")
    throw new Refusal(403, {
      code: "forbidden",
      message: `The token ${JSON.stringify(viewer.name)} is read-only.`,
      hint: "Use an admin token for this.",
    });
  return viewer;
}
