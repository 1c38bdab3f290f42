import type { ReactNode } from "react";
import { enterSourcePage, type SourcePageProps, titled } from "../source-page";
import { SequencesDashboard } from "./sequences-dashboard";

export const generateMetadata = titled("Sequences");

export default async function SequencesPage(props: SourcePageProps): Promise<ReactNode> {
  const name = await enterSourcePage(props, "/sequences");
  return <SequencesDashboard key={name} name={name} />;
}
