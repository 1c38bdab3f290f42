"use client";

import type { ReactNode } from "react";
import { useIsAdmin } from "@/app/_client/viewer";
import { SourceFrame } from "../source-frame";
import { ConnectionsSection } from "./connections-section";
import { OptionsSection } from "./options-section";
import { RulesSection } from "./rules-section";

export function SettingsDashboard({ name }: { name: string }): ReactNode {
  const isAdmin = useIsAdmin();
  return (
    <SourceFrame name={name}>
      {(source) => {
        const mayChange = isAdmin && source.status !== "cut_over";
        return (
          <>
            <ConnectionsSection source={source} mayChange={mayChange} />
            <RulesSection source={source} mayChange={mayChange} />
            <OptionsSection source={source} mayChange={mayChange} />
          </>
        );
      }}
    </SourceFrame>
  );
}
