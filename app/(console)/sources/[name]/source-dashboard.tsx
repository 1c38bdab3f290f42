"use client";

import type { ReactNode } from "react";
import { isNotFound } from "@/app/_client/api";
import { sourcePath, useLive } from "@/app/_client/queries";
import { DeadEnd } from "@/app/_ui/dead-end";
import { Loaded, StaleBanner, useLastingError } from "@/app/_ui/states";
import type { SourceView } from "@/lib/domain/view";
import { ChartsSection } from "./_charts/charts-section";
import { JobsSection } from "./_jobs/jobs-section";
import { TablesSection } from "./_tables/tables-section";
import { DetailsSection } from "./details-section";
import { EventsSection } from "./events-section";
import { OverviewSection } from "./overview-section";
import { ProblemsSection } from "./problems-section";
import { SourceHeader } from "./source-header";

export function SourceDashboard({ name }: { name: string }): ReactNode {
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
            <ProblemsSection source={source} />
            <OverviewSection source={source} />
            <ChartsSection source={source} />
            <TablesSection source={source} />
            <JobsSection source={source} />
            <div className="grid items-start gap-4 lg:grid-cols-[2fr_1fr]">
              <EventsSection name={name} />
              <DetailsSection source={source} />
            </div>
          </>
        )}
      </Loaded>
    </>
  );
}
