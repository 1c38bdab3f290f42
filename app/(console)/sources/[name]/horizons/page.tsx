import type { ReactNode } from "react";
import { enterSourcePage, type SourcePageProps, titled } from "../source-page";
import { HorizonsDashboard } from "./horizons-dashboard";

export const generateMetadata = titled("Horizons");

export default async function HorizonsPage(props: SourcePageProps): Promise<ReactNode> {
  const name = await enterSourcePage(props, "/horizons");
  return <HorizonsDashboard key={name} name={name} />;
}
