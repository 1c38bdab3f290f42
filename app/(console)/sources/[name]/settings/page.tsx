import type { ReactNode } from "react";
import { enterSourcePage, type SourcePageProps, titled } from "../source-page";
import { SettingsDashboard } from "./settings-dashboard";

export const generateMetadata = titled("Settings");

export default async function SettingsPage(props: SourcePageProps): Promise<ReactNode> {
  const name = await enterSourcePage(props, "/settings");
  return <SettingsDashboard key={name} name={name} />;
}
