import type { Metadata } from "next";
import { notFound } from "next/navigation";
import type { ReactNode } from "react";
import { requireSession } from "@/app/_server/session";
import { sourceNameSchema } from "@/lib/domain/definition";
import { SequencesDashboard } from "./sequences-dashboard";

interface Props {
  params: Promise<{ name: string }>;
}

export async function generateMetadata({ params }: Props): Promise<Metadata> {
  return { title: `Sequences of ${(await params).name}` };
}

export default async function SequencesPage({ params }: Props): Promise<ReactNode> {
  const { name } = await params;
  await requireSession(`/sources/${name}/sequences`);
  if (!sourceNameSchema.safeParse(name).success) notFound();
  return <SequencesDashboard key={name} name={name} />;
}
