import { formatBytes } from "../format";
import type { LeftoverView } from "./leftover-view";

/** What is known of it now, for the pages and the command line. */
export function describeSighting({ trace, sighting }: LeftoverView): string {
  if (!trace) return "Tidemark does not look for this. Dismiss it once you have seen to it.";
  const danger = trace.kind === "slot" ? " A slot keeps WAL until it is dropped, and can fill the disk." : "";
  if (!sighting || sighting.error !== null)
    return `Whether it is still there is not known${sighting?.error ? ` (${sighting.error})` : ""}.${danger}`;
  const bytes = sighting.retained_wal_bytes;
  return `It is still there${bytes === null ? "" : `, and keeps ${formatBytes(bytes)} of WAL`}.${danger}`;
}
