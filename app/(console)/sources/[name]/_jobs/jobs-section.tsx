import type { ReactNode } from "react";
import { Section } from "@/app/_ui/section";
import type { SourceView } from "@/lib/domain/view";
import { JobCard } from "./job-card";

export function JobsSection({ source }: { source: SourceView }): ReactNode {
  return (
    <Section flush title="Refreshes">
      {source.jobs.length === 0 ? (
        <p className="px-4 pb-4 text-muted">None yet. Refresh a table to repair it while everything keeps running.</p>
      ) : (
        <ul>
          {source.jobs.map((job) => (
            <li key={job.id} className="border-t px-4 py-3">
              <JobCard job={job} source={source} />
            </li>
          ))}
        </ul>
      )}
    </Section>
  );
}
