/** What the user is told of a step in a table's life, once it has been stored. */
import type { Problem } from "../domain/problem";
import type { SourceEvent } from "../domain/source/report";
import type { ExportEvent } from "./events";
import type { ExportRecord } from "./record";
import { planOf } from "./states";
import { problemOf, statusOf } from "./status";

export function troubleAnnouncement(record: ExportRecord, { code, message }: Problem): SourceEvent {
  return statusOf(record) === "failed"
    ? { level: "error", code, message: `Failed: ${message}` }
    : { level: "warning", code, message: `Held: ${message}` };
}

export function announcementOf(before: ExportRecord, event: ExportEvent, after: ExportRecord): SourceEvent | null {
  switch (event.type) {
    case "failed":
      return troubleAnnouncement(after, event.problem);
    case "proposed": {
      const problem = problemOf(after);
      return problem && troubleAnnouncement(after, problem);
    }
    case "lost_changes": {
      const { cause, problem } = event.gap;
      if (cause === "loop") return { level: "error", code: problem.code, message: problem.message };
      return troubleAnnouncement(after, problem);
    }
    case "refresh_ordered": {
      const { code, message } = event.gap.problem;
      return { level: after.kept ? "warning" : "info", code, message };
    }
    case "plan_changed":
      if (!planOf(before.state)?.ddl.length) return null;
      return { level: "warning", code: "plan_changed", message: "The change is no longer the one that was approved." };
    case "replayed":
    case "joined":
      if (before.state.name !== "held") return null;
      return { level: "info", code: "table_released", message: "The table takes changes again." };
    case "copy_dropped":
      if (event.cause === null) return null;
      return { level: "warning", code: "copy_restarted", message: `The copy starts again. ${event.cause}` };
    case "drifted": {
      const message = "A change found no row, or a row in its way. Refresh the table to repair it.";
      return before.drift === 0 ? { level: "warning", code: "drift", message } : null;
    }
    default:
      return null;
  }
}
