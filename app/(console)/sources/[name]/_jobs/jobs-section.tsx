import type { ReactNode } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { Section } from "@/app/_ui/section";
import { JobCard } from "./job-card";

/** The refreshes of the source, or of one `table`. */
export function JobsSection({ source, table }: { source: LiveSource; table?: string }): ReactNode {
  const jobs = source.jobs.filter(({ request }) => table === undefined || request.tables.includes(table));
  return (
    <Section flush title="Refreshes">
      {jobs.length === 0 ? (
        <p className="px-4 pb-4 text-muted">
          None recently. Refresh a table to repair it while everything keeps running.
        </p>
      ) : (
        <ul>
          {jobs.map((job) => (
            <li key={job.id} className="border-t px-4 py-3">
              <JobCard job={job} source={source} />
            </li>
          ))}
        </ul>
      )}
    </Section>
  );
}
