import type { Metadata } from "next";
import { notFound } from "next/navigation";
import type { ReactNode } from "react";
import { requireSession } from "@/app/_server/session";
import { sourceNameSchema } from "@/lib/domain/definition";
import { MigrationDashboard } from "./migration-dashboard";

interface Props {
  params: Promise<{ name: string }>;
}

export async function generateMetadata({ params }: Props): Promise<Metadata> {
  return { title: `Migration of ${(await params).name}` };
}

export default async function MigrationPage({ params }: Props): Promise<ReactNode> {
  const { name } = await params;
  await requireSession(`/sources/${name}/migration`);
  if (!sourceNameSchema.safeParse(name).success) notFound();
  return <MigrationDashboard key={name} name={name} />;
}
