import type { ReactNode } from "react";
import { enterSourcePage, type SourcePageProps, titled } from "../source-page";
import { EventsDashboard } from "./events-dashboard";

export const generateMetadata = titled("Events");

export default async function EventsPage(props: SourcePageProps): Promise<ReactNode> {
  const name = await enterSourcePage(props, "/events");
  return <EventsDashboard key={name} name={name} />;
}
