import type { Metadata } from "next";
import { notFound } from "next/navigation";
import type { ReactNode } from "react";
import { requireSession } from "@/app/_server/session";
import { sourceNameSchema } from "@/lib/domain/definition";
import { HorizonsDashboard } from "./horizons-dashboard";

interface Props {
  params: Promise<{ name: string }>;
}

export async function generateMetadata({ params }: Props): Promise<Metadata> {
  return { title: `Horizons of ${(await params).name}` };
}

export default async function HorizonsPage({ params }: Props): Promise<ReactNode> {
  const { name } = await params;
  await requireSession(`/sources/${name}/horizons`);
  if (!sourceNameSchema.safeParse(name).success) notFound();
  return <HorizonsDashboard key={name} name={name} />;
}
