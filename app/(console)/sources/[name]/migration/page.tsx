import type { ReactNode } from "react";
import { enterSourcePage, type SourcePageProps, titled } from "../source-page";
import { MigrationDashboard } from "./migration-dashboard";

export const generateMetadata = titled("Migration");

export default async function MigrationPage(props: SourcePageProps): Promise<ReactNode> {
  const name = await enterSourcePage(props, "/migration");
  return <MigrationDashboard key={name} name={name} />;
}
