import { LogOut } from "lucide-react";
import Link from "next/link";
import type { ReactNode } from "react";
import { signOutAction } from "@/app/_server/session-actions";
import { buttonClass } from "@/app/_ui/button";
import { Logo } from "@/app/_ui/logo";

export default function ConsoleLayout({ children }: { children: ReactNode }): ReactNode {
  return (
    <>
      <header className="border-b bg-surface">
        <nav className="mx-auto flex h-13 max-w-7xl items-center gap-4 px-4 sm:px-6">
          <Link href="/" className="rounded-lg">
            <Logo />
          </Link>
          <Link href="/" className={buttonClass("quiet", true)}>
            Sources
          </Link>
          <form action={signOutAction} className="ml-auto">
            <button className={buttonClass("quiet", true)}>
              <LogOut aria-hidden className="size-4" />
              Sign out
            </button>
          </form>
        </nav>
      </header>
      <main className="mx-auto max-w-7xl space-y-4 px-4 pt-5 pb-16 sm:px-6">{children}</main>
    </>
  );
}
