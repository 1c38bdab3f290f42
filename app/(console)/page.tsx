import { Plus } from "lucide-react";
import type { Metadata } from "next";
import Link from "next/link";
import type { ReactNode } from "react";
import { requireSession } from "@/app/_server/session";
import { buttonClass } from "@/app/_ui/button";
import { SourceList } from "./_sources/source-list";

export const metadata: Metadata = { title: "Sources" };

export default async function SourcesPage(): Promise<ReactNode> {
  const { role } = await requireSession("/");
  return (
    <>
      <div className="flex items-center justify-between gap-4">
        <h1 className="text-xl font-semibold tracking-tight">Sources</h1>
        {role === "admin" && (
          <Link href="/new" className={buttonClass("primary")}>
            <Plus aria-hidden className="size-4" />
            New source
          </Link>
        )}
      </div>
      <SourceList />
    </>
  );
}
