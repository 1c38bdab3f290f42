"use client";

import type { ReactNode } from "react";
import { isNotFound } from "@/app/_client/api";
import { sourcePath, useLive } from "@/app/_client/queries";
import { DeadEnd } from "@/app/_ui/dead-end";
import { Loaded, StaleBanner, useLastingError } from "@/app/_ui/states";
import type { SourceView } from "@/lib/domain/view";
import { ProblemsSection } from "./problems-section";
import { SourceHeader } from "./source-header";
import { SourceTabs } from "./source-tabs";

/** What every page of a source has above its own content. */
export function SourceFrame({
  name,
  children,
}: {
  name: string;
  children: (source: SourceView) => ReactNode;
}): ReactNode {
  const query = useLive<SourceView>(sourcePath(name));
  if (isNotFound(useLastingError(query))) {
    return <DeadEnd title={`No source is named “${name}”`}>It may have been deleted.</DeadEnd>;
  }
  return (
    <>
      <StaleBanner query={query} />
      <Loaded query={query} loading={`Loading ${name}…`}>
        {(source) => (
          <>
            <SourceHeader source={source} />
            <SourceTabs name={name} />
            <ProblemsSection source={source} />
            {children(source)}
          </>
        )}
      </Loaded>
    </>
  );
}
