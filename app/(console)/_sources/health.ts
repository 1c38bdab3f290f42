/** What the pages conclude from a source's figures. */
import type { Problem } from "@/lib/domain/problem";
import type { ExportView, SourceView } from "@/lib/domain/view";
import { countOf } from "@/app/_ui/format";

/** The offset of a source whose worker has not reported yet. */
export const NO_OFFSET = "0/0";

export interface Finding {
  level: "error" | "warning";
  problem: Problem;
}

/** Whether the figures are of now, and not those that a worker left behind. */
export function isLive(source: SourceView): boolean {
  return source.status === "running" && source.worker.status === "ready" && source.offset_known !== NO_OFFSET;
}

function isStopped({ status }: ExportView): boolean {
  return status === "held" || status === "failed";
}

export function isInTrouble(table: ExportView): boolean {
  return (
    isStopped(table) ||
    table.status === "dropped" ||
    table.error !== null ||
    table.drift > 0 ||
    table.offset_regressions > 0 ||
    table.warnings.length > 0
  );
}

/** A source's problems and a summary of its tables' problems, the worst first. */
export function findingsOf(source: SourceView): Finding[] {
  const findings: Finding[] = [];
  if (source.error) findings.push({ level: source.status === "failed" ? "error" : "warning", problem: source.error });
  if (source.offset_regressions > 0) {
    const message = `A committed offset went back ${countOf(source.offset_regressions, "time")}.`;
    const hint = "That is a bug in Tidemark. Please report it, with the log's lines that say “erroneously regressed”.";
    findings.push({ level: "error", problem: { code: "offset_regressed", message, hint } });
  }
  const stopped = source.exports.filter(isStopped);
  if (stopped.length > 0) {
    const message = `${subjectOf(stopped)} not taking changes.`;
    const cause = stopped.length === 1 ? stopped[0]?.error?.message : undefined;
    const hint = cause ? `The cause: ${cause}` : "The list of tables gives causes and remedies.";
    const level = stopped.some(({ status }) => status === "failed") ? "error" : "warning";
    findings.push({ level, problem: { code: "tables_stopped", message, hint } });
  }
  const drifted = source.exports.filter(({ drift }) => drift > 0);
  if (drifted.length > 0) {
    const message = `${subjectOf(drifted)} out of step with the upstream.`;
    const hint = "Changes found no row, or a row in their way. A refresh repairs that.";
    findings.push({ level: "warning", problem: { code: "drift", message, hint } });
  }
  findings.push(...source.warnings.map((problem): Finding => ({ level: "warning", problem })));
  return findings.sort((a, b) => Number(b.level === "error") - Number(a.level === "error"));
}

function subjectOf(tables: ExportView[]): string {
  const [first] = tables;
  return first && tables.length === 1 ? `${first.table} is` : `${countOf(tables.length, "table")} are`;
}

/** The total is an estimate until the copy ends, so a copy under way never reads as complete. */
export function copiedFraction(staged: number, known: number): number {
  return known > 0 ? Math.min(0.99, staged / known) : 0;
}
