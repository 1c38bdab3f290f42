/** What the pages conclude from a source's figures. */
import type { Tone } from "@/app/_ui/badge";
import { countOf, formatCount, formatSeconds, nameSome } from "@/app/_ui/format";
import { inPageWords } from "@/app/_ui/problem-text";
import type { SourceHead, SourceSummary, TableRow } from "@/lib/domain/views/dashboard-view";
import { CURRENT_SECONDS_MAX, lagSecondsOf } from "@/lib/domain/views/lag";
import type { Problem } from "@/lib/domain/problem";
import { isStopped, type TableCount } from "@/lib/domain/views/tally";

/** The offset of a source whose worker has not reported yet. */
export const NO_OFFSET = "0/0";

export interface Finding {
  level: "error" | "warning";
  problem: Problem;
  /** The one table that it is about, or "many". */
  about?: { table: string } | "many";
  /** What to press. */
  remedy?: "refresh" | "recover" | "connections" | "saved_rows";
}

/** Whether the figures are of now, and not those that a worker left behind. */
export function isLive(source: SourceHead): boolean {
  return source.status === "running" && source.worker.status === "ready" && source.offset_known !== NO_OFFSET;
}

/** Being append-only is how a table is made, and no trouble that has befallen it. */
export function isInTrouble(table: TableRow): boolean {
  return (
    isStopped(table) ||
    table.status === "dropped" ||
    table.drift > 0 ||
    table.offset_regressions > 0 ||
    table.verified?.verdict === "differs" ||
    table.warnings.some(({ code }) => code !== "append_only")
  );
}

export interface Verdict {
  tone: Tone;
  text: string;
}

/** Answers "is my copy current?" in one sentence. */
export function verdictOf(source: SourceSummary): Verdict {
  const { total, busy, append_only, stopped, drifted, snapshot_committed } = source.tables;
  const ofAll = (count: number): string =>
    `${formatCount(count)} of ${countOf(total, "table")} ${count === 1 ? "is" : "are"}`;
  if (source.status === "cut_over") return { tone: "idle", text: "Cut over: replication has ended." };
  if (source.status === "paused") return { tone: "idle", text: "Not current: the source is paused." };
  if (source.status === "failed")
    return { tone: "bad", text: "Not current: the source has failed, and waits for you." };
  if (source.status === "stalled")
    return { tone: "warn", text: "Not current: the source has stalled, and keeps trying." };
  if (!isLive(source)) return { tone: "busy", text: "Starting: the worker is connecting." };
  if (source.upstream.is_silent)
    return { tone: "warn", text: "Not known to be current: the upstream does not answer." };
  const lagSeconds = lagSecondsOf(source);
  if (lagSeconds === null) return { tone: "warn", text: "Not current: the standby is not following its primary." };
  if (stopped.count > 0) return { tone: "warn", text: `${ofAll(stopped.count)} not current.` };
  if (drifted.count > 0 || source.differing.length > 0)
    return { tone: "warn", text: "Changes arrive, but some rows differ from the upstream." };
  if (total === 0) return { tone: "idle", text: "The source replicates no table." };
  if (!snapshot_committed) return { tone: "busy", text: `Copying: ${ofAll(total - busy)} done.` };
  if (lagSeconds > CURRENT_SECONDS_MAX)
    return { tone: "busy", text: `Catching up: ${formatSeconds(lagSeconds)} behind.` };
  if (busy > 0) return { tone: "busy", text: `${ofAll(busy)} being refreshed or catching up.` };
  if (append_only > 0)
    return { tone: "warn", text: `Current for inserts only: ${ofAll(append_only)} not getting updates and deletes.` };
  return { tone: "good", text: "The copy is current." };
}

/** A source's problems and those of its tables, the worst first. */
export function findingsOf(source: SourceSummary): Finding[] {
  const { error, tables, offset_regressions } = source;
  const findings: Finding[] = [];
  if (error) {
    const hasFailed = source.status === "failed";
    const remedy = error.code.endsWith("_refused") ? "connections" : hasFailed ? "recover" : undefined;
    findings.push({ level: hasFailed ? "error" : "warning", problem: error, remedy });
  }
  if (offset_regressions > 0) {
    const message = `A committed offset went back ${countOf(offset_regressions, "time")}.`;
    const hint = "That is a bug in Tidemark. Please report it, with the log's lines that say “erroneously regressed”.";
    findings.push({ level: "error", problem: { code: "offset_regressed", message, hint } });
  }
  if (source.status !== "cut_over")
    findings.push(...stoppedFindings(tables.stopped), ...differenceFindings(tables.drifted, source.differing));
  for (const problem of source.warnings)
    findings.push({ level: "warning", problem, ...(problem.code === "rows_saved" && { remedy: "saved_rows" }) });
  return findings
    .map((finding) => ({ ...finding, problem: inPageWords(finding.problem) }))
    .sort((a, b) => Number(b.level === "error") - Number(a.level === "error"));
}

/** PostgreSQL's messages begin in lower case, and so make no sentence of their own. */
function joined(cause: string): string {
  return /^\p{Ll}/u.test(cause) ? `: ${cause}` : `. ${cause}`;
}

function stoppedFindings({ count, some }: TableCount): Finding[] {
  const level = (status: string | undefined): Finding["level"] => (status === "failed" ? "error" : "warning");
  const code = "tables_stopped";
  if (count > some.length) {
    const [first] = some;
    const hint = `${first?.table ?? ""}, for one: ${first?.error?.message ?? "It is held."}`;
    const message = `${countOf(count, "table")} are not taking changes.`;
    return [{ level: level(first?.status), about: "many", problem: { code, message, hint } }];
  }
  return some.map(({ table, status, error }) => ({
    level: level(status),
    about: { table },
    // Behind a lock, or without a privilege, a refresh would only be stopped too; then the remedy does not name one.
    remedy: /\brefresh\b/i.test(error?.hint ?? "") ? "refresh" : undefined,
    problem: {
      code,
      message: `${table} is not taking changes${joined(error?.message ?? "")}`,
      hint: error?.hint ?? "",
    },
  }));
}

function differenceFindings(drifted: TableCount, differing: readonly string[]): Finding[] {
  const driftedNames = drifted.some.map(({ table }) => table);
  const unexplained = differing.filter((table) => !driftedNames.includes(table));
  const finding = (names: readonly string[], count: number, problem: Problem): Finding[] => {
    const [table] = names;
    if (table === undefined) return [];
    return [
      { level: "warning", problem, ...(count === 1 ? { about: { table }, remedy: "refresh" } : { about: "many" }) },
    ];
  };
  return [
    ...finding(driftedNames, drifted.count, {
      code: "drift",
      message: `${drifted.count === 1 ? `${nameSome(driftedNames)} is` : `${countOf(drifted.count, "table")} are`} out of step with the upstream.`,
      hint: "Changes found no row, or a row in their way. A refresh repairs that.",
    }),
    ...finding(unexplained, unexplained.length, {
      code: "verify_differs",
      message: `Verify found different rows in ${nameSome(unexplained)}.`,
      hint: "A refresh writes the difference.",
    }),
  ];
}

/** The total is an estimate until the copy ends, so a copy under way never reads as complete. */
export function copiedFraction(staged: number, known: number): number {
  return known > 0 ? Math.min(0.99, staged / known) : 0;
}

/** Null where nothing moves, or the copy has passed its estimate. */
export function secondsLeft(staged: number, known: number, perSecond: number): number | null {
  return perSecond > 0 && known > staged ? Math.ceil((known - staged) / perSecond) : null;
}
