"use client";

import type { ReactNode } from "react";
import { ChartsSection } from "./_charts/charts-section";
import { JobsSection } from "./_jobs/jobs-section";
import { TablesSection } from "./_tables/tables-section";
import { DetailsSection } from "./details-section";
import { EventsSection } from "./events/events-section";
import { OverviewSection } from "./overview-section";
import { SavedRowsSection } from "./saved-rows-section";
import { SourceFrame } from "./source-frame";

export function SourceDashboard({ name }: { name: string }): ReactNode {
  return (
    <SourceFrame name={name} showsProblems={false}>
      {(source) => (
        <>
          <OverviewSection source={source} />
          <SavedRowsSection source={source} />
          <ChartsSection source={source} />
          <TablesSection source={source} />
          <JobsSection source={source} />
          <div className="grid items-start gap-4 lg:grid-cols-[2fr_1fr]">
            <EventsSection name={name} />
            <DetailsSection source={source} />
          </div>
        </>
      )}
    </SourceFrame>
  );
}
