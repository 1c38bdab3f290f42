import type { Metadata } from "next";
import type { ReactNode } from "react";
import { requireSession } from "@/app/_server/session";
import { DeadEnd } from "@/app/_ui/dead-end";
import { demoDatabases } from "@/lib/operations/sources/demo";
import { SourceForm } from "./source-form";

export const metadata: Metadata = { title: "New source" };

export default async function NewSourcePage(): Promise<ReactNode> {
  const { role } = await requireSession("/new");
  if (role !== "admin")
    return <DeadEnd title="Your token is read-only">Sign in with an admin token to create a source.</DeadEnd>;
  return (
    <div className="mx-auto max-w-3xl space-y-4">
      <h1 className="text-xl font-semibold tracking-tight">New source</h1>
      <SourceForm demo={demoDatabases()} />
    </div>
  );
}
