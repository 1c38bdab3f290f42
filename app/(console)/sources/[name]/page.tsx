import type { ReactNode } from "react";
import { SourceDashboard } from "./source-dashboard";
import { enterSourcePage, type SourcePageProps, titled } from "./source-page";

export const generateMetadata = titled();

export default async function SourcePage(props: SourcePageProps): Promise<ReactNode> {
  const name = await enterSourcePage(props);
  return <SourceDashboard key={name} name={name} />;
}
