import { LogOut } from "lucide-react";
import Link from "next/link";
import type { ReactNode } from "react";
import { DraftsProvider } from "@/app/_client/drafts";
import { ViewerProvider } from "@/app/_client/viewer";
import { currentViewer } from "@/app/_server/session";
import { signOutAction } from "@/app/_server/session-actions";
import { Badge } from "@/app/_ui/badge";
import { buttonClass } from "@/app/_ui/button";
import { Logo } from "@/app/_ui/logo";
import { demoDatabases } from "@/lib/operations/sources/demo";
import { DemoBar } from "./demo-bar";

export default async function ConsoleLayout({ children }: { children: ReactNode }): Promise<ReactNode> {
  const viewer = await currentViewer();
  return (
    <ViewerProvider role={viewer?.role ?? "read_only"}>
      <header className="border-b bg-surface">
        <nav aria-label="Tidemark" className="mx-auto flex h-13 max-w-7xl items-center gap-1 px-4 sm:px-6">
          <Link href="/" className="mr-1 rounded-lg sm:mr-4">
            <Logo compact />
          </Link>
          <Link href="/" className={buttonClass("quiet", true)}>
            Sources
          </Link>
          <Link href="/settings" prefetch={false} className={buttonClass("quiet", true)}>
            Access and alerts
          </Link>
          <form action={signOutAction} className="ml-auto flex min-w-0 items-center gap-2">
            <span className="flex min-w-0 items-center gap-2 text-[13px] text-muted max-md:hidden">
              <span className="truncate">{viewer?.name}</span>
              {viewer?.role === "read_only" && <Badge tone="idle">Read-only</Badge>}
            </span>
            <button className={buttonClass("quiet", true)}>
              <LogOut aria-hidden className="size-4" />
              <span className="max-sm:sr-only">Sign out</span>
            </button>
          </form>
        </nav>
      </header>
      {viewer?.role === "admin" && demoDatabases() && <DemoBar />}
      <main className="mx-auto max-w-7xl space-y-4 px-4 pt-5 pb-16 sm:px-6">
        <DraftsProvider>{children}</DraftsProvider>
      </main>
    </ViewerProvider>
  );
}
