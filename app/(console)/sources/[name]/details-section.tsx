import type { ReactNode } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { Facts } from "@/app/_ui/facts";
import { countOf, formatBytes, formatCount, formatMoment, labelOf, nameSome } from "@/app/_ui/format";
import { Section } from "@/app/_ui/section";
import type { TableSelection } from "@/lib/domain/source/definition";

export function DetailsSection({ source }: { source: LiveSource }): ReactNode {
  const { definition, worker } = source;
  const parkedBytes = source.exports.reduce((sum, table) => sum + table.parked_bytes, 0);
  const details = {
    Slot: source.upstream.slot,
    Publication: definition.publication ?? "Tidemark’s own",
    ...(source.upstream.is_physical_replica && { "Horizon guard": labelOf(definition.horizon_guard ?? "off") }),
    Generation: formatCount(source.generation),
    Tables: describeSelection(definition.tables),
    ...(definition.exclude.length > 0 && { Excluded: nameSome(definition.exclude) }),
    "Changes committed": formatCount(source.updates_committed),
    Received: `${formatBytes(source.bytes_received)} in ${countOf(source.messages_received, "message")}`,
    Parked: `${formatBytes(parkedBytes)} of ${formatBytes(definition.parked_bytes_max)}`,
    "Worker process": worker.pid === null ? "None" : [worker.pid, worker.host].filter(Boolean).join(" on "),
    Created: formatMoment(source.created_at),
  };
  return (
    <Section title="Details">
      <Facts facts={details} />
    </Section>
  );
}

function describeSelection(tables: TableSelection): string {
  if (tables === "all") return "All, and new ones";
  return Array.isArray(tables) ? `${formatCount(tables.length)} listed` : `Those in ${tables.schemas.join(", ")}`;
}
