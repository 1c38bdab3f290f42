import { upstreamObjectNames } from "../../domain/names";
import type { Trace } from "../../domain/views/leftover-view";
import type { SourceRow } from "../../store/sources/sources";
import { publicationsLabel, slotLabel } from "../../upstream/cleanup";

export interface SourceTrace {
  /** How a removal names it. */
  label: string;
  side: "upstream" | "primary";
  trace: Trace;
}

/** What a source keeps on its upstream's servers. */
export function tracesOf({ slot, definition }: Pick<SourceRow, "slot" | "definition">): SourceTrace[] {
  const { upstream, primary, horizon_guard } = definition;
  const { insertsPublication, updatesPublication, guardSlot } = upstreamObjectNames(slot);
  const traces: SourceTrace[] = [
    { label: slotLabel(slot), side: "upstream", trace: { kind: "slot", names: [slot], server: upstream } },
    {
      label: publicationsLabel(slot),
      side: primary ? "primary" : "upstream",
      trace: { kind: "publication", names: [insertsPublication, updatesPublication], server: primary ?? upstream },
    },
  ];
  if (primary && horizon_guard === "persistent")
    traces.push({
      label: slotLabel(guardSlot),
      side: "primary",
      trace: { kind: "slot", names: [guardSlot], server: primary },
    });
  return traces;
}
