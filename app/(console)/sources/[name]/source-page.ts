import type { Metadata } from "next";
import { notFound } from "next/navigation";
import { requireSession } from "@/app/_server/session";
import { sourceNameSchema } from "@/lib/domain/source/definition";

export interface SourcePageProps {
  params: Promise<{ name: string }>;
}

/** Gives the source's name, once it is known that somebody is signed in. `suffix` is the rest of the page's address. */
export async function enterSourcePage({ params }: SourcePageProps, suffix = ""): Promise<string> {
  const { name } = await params;
  await requireSession(`/sources/${name}${suffix}`);
  if (!sourceNameSchema.safeParse(name).success) notFound();
  return name;
}

export function titled(title?: string): (props: SourcePageProps) => Promise<Metadata> {
  return async ({ params }) => ({ title: [title, (await params).name].filter(Boolean).join(" · ") });
}
