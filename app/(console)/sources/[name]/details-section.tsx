import type { ReactNode } from "react";
import { countOf, formatBytes, formatCount, formatMoment, labelOf } from "@/app/_ui/format";
import { Section } from "@/app/_ui/section";
import type { TableSelection } from "@/lib/domain/definition";
import type { SourceView } from "@/lib/domain/view";

export function DetailsSection({ source }: { source: SourceView }): ReactNode {
  const { definition, worker } = source;
  const parkedBytes = source.exports.reduce((sum, table) => sum + table.parked_bytes, 0);
  const details = {
    Slot: source.upstream.slot,
    Publication: definition.publication ?? "Tidemark’s own",
    ...(source.upstream.is_physical_replica && { "Horizon guard": labelOf(definition.horizon_guard ?? "off") }),
    Generation: formatCount(source.generation),
    Tables: describeSelection(definition.tables),
    "Existing rows": labelOf(definition.existing_rows),
    "On table trouble": labelOf(definition.on_table_trouble),
    "Schema changes": labelOf(definition.schema_changes),
    "Changes committed": formatCount(source.updates_committed),
    Received: `${formatBytes(source.bytes_received)} in ${countOf(source.messages_received, "message")}`,
    Parked: `${formatBytes(parkedBytes)} of ${formatBytes(definition.parked_bytes_max)}`,
    "Worker process": worker.pid === null ? "None" : [worker.pid, worker.host].filter(Boolean).join(" on "),
    Created: formatMoment(source.created_at),
  };
  return (
    <Section title="Details">
      <dl className="space-y-2 text-[13px]">
        {Object.entries(details).map(([term, value]) => (
          <div key={term} className="flex justify-between gap-4">
            <dt className="shrink-0 text-muted">{term}</dt>
            <dd className="text-right wrap-anywhere tabular-nums">{value}</dd>
          </div>
        ))}
      </dl>
    </Section>
  );
}

function describeSelection(tables: TableSelection): string {
  if (tables === "all") return "All, and new ones";
  return Array.isArray(tables) ? `${formatCount(tables.length)} listed` : `Those in ${tables.schemas.join(", ")}`;
}
