"use client";

import type { ReactNode } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { isNotFound } from "@/app/_client/api";
import { useLiveSource } from "@/app/_client/queries";
import { Loaded, StaleBanner, useLastingError } from "@/app/_ui/states";
import { GoneSource } from "./gone-source";
import { ProblemsSection } from "./problems-section";
import { SourceDialogs } from "./source-dialogs";
import { SourceHeader } from "./source-header";
import { SourceTabs } from "./source-tabs";

/** What every page of a source has above its own content. */
export function SourceFrame({
  name,
  showsProblems = true,
  children,
}: {
  name: string;
  /** False for a page that has a place of its own for them. */
  showsProblems?: boolean;
  children: (source: LiveSource) => ReactNode;
}): ReactNode {
  const query = useLiveSource(name);
  if (isNotFound(useLastingError(query))) return <GoneSource name={name} />;
  return (
    <>
      <StaleBanner query={query} />
      <Loaded query={query} loading={`Loading ${name}…`}>
        {(source) => (
          <SourceDialogs source={source}>
            <SourceHeader source={source} />
            <SourceTabs name={name} />
            {showsProblems && <ProblemsSection source={source} />}
            {children(source)}
          </SourceDialogs>
        )}
      </Loaded>
    </>
  );
}
