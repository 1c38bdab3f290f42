import type { Metadata } from "next";
import type { ReactNode } from "react";
import { Logo } from "@/app/_ui/logo";
import { SignInForm } from "./sign-in-form";

export const metadata: Metadata = { title: "Sign in" };

/** Plain path segments only, so that a link cannot send a user on to another site. */
const OWN_PATH = /^(\/[\w%.~!*'()-]+)+(\?[\w%.~!*'()&=+-]*)?$/;

export default async function SignInPage({
  searchParams,
}: {
  searchParams: Promise<{ next?: unknown }>;
}): Promise<ReactNode> {
  const { next } = await searchParams;
  const nextPath = typeof next === "string" && OWN_PATH.test(next) ? next : "/";
  return (
    <main className="mx-auto flex min-h-dvh max-w-sm flex-col items-center justify-center gap-6 px-4 pb-24">
      <Logo />
      <SignInForm nextPath={nextPath} />
    </main>
  );
}
