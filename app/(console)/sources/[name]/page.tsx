import type { Metadata } from "next";
import { notFound } from "next/navigation";
import type { ReactNode } from "react";
import { requireSession } from "@/app/_server/session";
import { sourceNameSchema } from "@/lib/domain/definition";
import { SourceDashboard } from "./source-dashboard";

interface Props {
  params: Promise<{ name: string }>;
}

export async function generateMetadata({ params }: Props): Promise<Metadata> {
  return { title: (await params).name };
}

export default async function SourcePage({ params }: Props): Promise<ReactNode> {
  const { name } = await params;
  await requireSession(`/sources/${name}`);
  if (!sourceNameSchema.safeParse(name).success) notFound();
  return <SourceDashboard key={name} name={name} />;
}
