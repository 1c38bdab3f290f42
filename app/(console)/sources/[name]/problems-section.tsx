import type { ReactNode } from "react";
import { Notice, ProblemNotice } from "@/app/_ui/notice";
import type { SourceView } from "@/lib/domain/view";
import { findingsOf } from "../../_sources/health";

export function ProblemsSection({ source }: { source: SourceView }): ReactNode {
  return (
    <section aria-label="Problems" className="space-y-2 empty:hidden">
      {source.status === "paused" && (
        <Notice level="info" title="Paused: no changes reach the destination.">
          The upstream keeps its WAL for this source until you resume or delete it, so watch the upstream’s disk.
          {source.upstream.is_physical_replica &&
            source.definition.horizon_guard === "ephemeral" &&
            " Its horizon guard is gone meanwhile, so a vacuum of the primary’s catalogs can cost it a new copy."}
        </Notice>
      )}
      {findingsOf(source).map(({ level, problem }, index) => (
        <ProblemNotice key={index} level={level} problem={problem} />
      ))}
    </section>
  );
}
