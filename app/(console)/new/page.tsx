import type { Metadata } from "next";
import type { ReactNode } from "react";
import { z } from "zod";
import { requireSession } from "@/app/_server/session";
import { SourceForm } from "./source-form";

export const metadata: Metadata = { title: "New source" };

const demoSchema = z.object({ upstream_url: z.string(), standby_url: z.string(), destination_url: z.string() });

export default async function NewSourcePage(): Promise<ReactNode> {
  await requireSession("/new");
  const demo = process.env.TIDEMARK_DEMO;
  return (
    <div className="mx-auto max-w-3xl space-y-4">
      <h1 className="text-xl font-semibold tracking-tight">New source</h1>
      <SourceForm demo={demo ? demoSchema.parse(JSON.parse(demo)) : null} />
    </div>
  );
}
