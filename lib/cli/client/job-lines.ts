/** Jobs as a terminal shows them. No I/O. */
import { countOf, formatCount, formatSeconds } from "../../domain/format";
import { isCutOverUnsafely, type CutoverResult, type CutoverStep } from "../../domain/jobs/cutover";
import { describeUnnamedRows } from "../../domain/jobs/differing-keys";
import type { RefreshResult } from "../../domain/jobs/job";
import type { SchemaVerification, TableVerification, VerifyResult } from "../../domain/jobs/verify";
import type { Job } from "../../domain/views/job-view";
import { EXIT, type ExitCode } from "./failure";
import { columns, problemLines, toned, type Line, type Span, type Tone } from "./text";

const STEP_TONES: Record<CutoverStep["status"], Tone> = {
  pending: "dim",
  running: "cyan",
  done: "green",
  skipped: "dim",
  blocked: "red",
};

export function exitCodeOfJob(job: Job): ExitCode {
  if (job.status === "failed") return EXIT.refused;
  if (job.kind === "verify" && job.result?.equal === false) return EXIT.negative;
  if (job.kind !== "cutover" || !job.result) return EXIT.ok;
  return job.result.ready === false || isCutOverUnsafely(job.result) ? EXIT.negative : EXIT.ok;
}

export function jobLines(job: Job): Line[] {
  const activity = job.phase === null || job.phase === "queued" ? "is queued" : `is running (${job.phase})`;
  const state = job.status === "running" ? activity : `has ${job.status}`;
  // That a verification which found differences has succeeded would only mislead.
  const heading = job.status === "succeeded" ? [] : [`The ${job.kind} job ${job.id} of ${job.source} ${state}.`];
  return [...heading, ...resultLines(job)];
}

function resultLines(job: Job): Line[] {
  if (!job.result) return [];
  switch (job.kind) {
    case "refresh":
      return refreshLines(job.result);
    case "verify":
      return verifyLines(job.result);
    case "cutover":
      return cutoverLines(job.result, job.request.accept);
  }
}

function refreshLines({ preview, tables }: RefreshResult): Line[] {
  const ddl = tables.flatMap((table) => table.ddl ?? []).map((statement) => `  ${statement};`);
  return [
    ...columns(
      ["TABLE", "INSERTED", "UPDATED", "DELETED"],
      tables.map(({ table, inserted, updated, deleted }) => [table, ...[inserted, updated, deleted].map(formatCount)]),
    ),
    ...(ddl.length > 0 ? [preview ? "A refresh would also run:" : "The refresh also ran:", ...ddl] : []),
    preview ? "This was a preview: nothing was written." : `Refreshed ${countOf(tables.length, "table")}.`,
  ];
}

function verifyLines({ tables, schema }: VerifyResult): Line[] {
  const rowsOf = (count: number | null): string => (count === null ? "" : formatCount(count));
  const others = tables.filter((table) => table.equal !== true);
  const all = countOf(tables.length, "table");
  return [
    ...columns(
      ["TABLE", "RESULT", "UPSTREAM ROWS", "DESTINATION ROWS"],
      tables.map((row) => [row.table, verdictOf(row), rowsOf(row.upstream_rows), rowsOf(row.destination_rows)]),
    ),
    ...others.flatMap(differenceLines),
    [
      others.length === 0
        ? toned("green", `Equal: ${all}.`)
        : toned("red", `Not equal: ${formatCount(others.length)} of ${all}. A refresh repairs a table that differs.`),
    ],
    ...(schema ? schemaLines(schema) : []),
  ];
}

function differenceLines(verification: TableVerification): Line[] {
  const { table, error, differing_keys } = verification;
  const unnamed = describeUnnamedRows(verification);
  return [
    ...(error ? problemLines(toned("red", `${table}:`), error) : []),
    ...differing_keys.map(
      ({ key, difference, more_columns }) =>
        `${table}: ${difference} ${JSON.stringify(key)}${more_columns ? ` and ${countOf(more_columns, "more column")}` : ""}`,
    ),
    ...(unnamed ? [`${table}: ${unnamed}`] : []),
  ];
}

function schemaLines({ differences, more_differences: more, error }: SchemaVerification): Line[] {
  if (error) return problemLines(toned("yellow", "Schema:"), error);
  const lines = differences.map(({ message, serious }): Line => [
    serious ? toned("red", "Schema differs:") : toned("yellow", "Schema:"),
    ` ${message}`,
  ]);
  return more ? [...lines, `And ${countOf(more, "more difference")} of the schema.`] : lines;
}

function verdictOf({ equal, append_only }: TableVerification): Span {
  if (equal === null) return toned("yellow", "not compared");
  return equal ? toned("green", "equal") : toned("red", append_only ? "differs (append-only)" : "differs");
}

function cutoverLines(result: CutoverResult, accept: readonly string[]): Line[] {
  return [
    ...columns(
      ["STEP", "STATUS", "DETAIL"],
      result.steps.map(({ step, status, detail }) => [step, toned(STEP_TONES[status], status), detail ?? ""]),
    ),
    ...result.writers.map(
      ({ role, application, pid }) =>
        `Writer: ${role}, ${application || "no application name"}, ${pid === null ? "a prepared transaction" : `pid ${pid}`}`,
    ),
    ...result.not_carried.flatMap(({ code, message, sql, remedy, blocks }) => {
      const blocking = accept.includes(code)
        ? toned("yellow", "Not carried, accepted:")
        : toned("red", "Not carried, blocks:");
      const hint = [sql, remedy?.text, remedy?.command].filter(Boolean).join("\n");
      return problemLines(blocks ? blocking : toned("yellow", "Not carried:"), { code, message, hint });
    }),
    ...outcomeLines(result),
    ...(result.reverse_source ? [`The reverse source is ${result.reverse_source}.`] : []),
  ];
}

function outcomeLines(result: CutoverResult): Line[] {
  const { ready, safe_to_switch, pause_seconds } = result;
  if (ready !== null) return [[ready ? toned("green", "Ready to cut over.") : toned("red", "Not ready to cut over.")]];
  if (isCutOverUnsafely(result))
    return [[toned("yellow", "Cut over, but not safe: the destination differs in what is marked as blocking.")]];
  if (!safe_to_switch) return [];
  const pause = pause_seconds === null ? "" : ` Writes were paused for ${formatSeconds(pause_seconds)}.`;
  return [[toned("green", "Safe to switch to the destination."), pause]];
}
