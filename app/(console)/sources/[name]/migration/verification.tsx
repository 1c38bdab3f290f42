import type { ReactNode } from "react";
import { Badge, type Tone } from "@/app/_ui/badge";
import { countOf, formatCount, formatMoment, labelOf } from "@/app/_ui/format";
import { Notice, ProblemNotice } from "@/app/_ui/notice";
import { describeUnnamedRows } from "@/lib/domain/jobs/differing-keys";
import type { TableRow, Verdict } from "@/lib/domain/views/dashboard-view";
import type { DifferingKey, SchemaVerification } from "@/lib/domain/jobs/verify";
import type { VerificationView } from "@/lib/domain/views/view";

/** The most urgent first. */
const VERDICTS: Record<Verdict | "never", { label: string; tone: Tone }> = {
  differs: { label: "Differs", tone: "bad" },
  not_compared: { label: "Not compared", tone: "warn" },
  differs_append_only: { label: "Differs, append-only", tone: "warn" },
  refreshed_since: { label: "Refreshed since", tone: "idle" },
  never: { label: "Never verified", tone: "idle" },
  equal: { label: "Equal", tone: "good" },
};

export function verdictRank({ verified }: TableRow): number {
  return Object.keys(VERDICTS).indexOf(verified?.verdict ?? "never");
}

export function verdictLook({ verified }: TableRow): { label: string; tone: Tone } {
  return VERDICTS[verified?.verdict ?? "never"];
}

function describeKey({ key, more_columns }: DifferingKey): string {
  const columns = Object.entries(key).map(([column, value]) => `${column} = ${value ?? "NULL"}`);
  return [...columns, ...(more_columns ? [`and ${countOf(more_columns, "more column")}`] : [])].join(", ");
}

function describeRows({ equal, upstream_rows, destination_rows }: VerificationView): string {
  if (upstream_rows === null || destination_rows === null) return "";
  return equal
    ? `Rows: ${formatCount(upstream_rows)}. `
    : `Rows: ${formatCount(upstream_rows)} upstream, ${formatCount(destination_rows)} in the destination. `;
}

export function SchemaDifferences({
  schema: { equal, differences, more_differences, error },
}: {
  schema: SchemaVerification;
}): ReactNode {
  if (error) return <ProblemNotice level="warning" problem={error} />;
  if (differences.length === 0) return null;
  return (
    <Notice
      level={equal ? "info" : "warning"}
      title={equal ? "Notes on the destination's schema" : "The schemas differ"}
    >
      <ul aria-label="Differences of the schemas" className="max-h-48 space-y-0.5 overflow-y-auto">
        {differences.map(({ message, serious }, index) => (
          <li key={index} className={serious ? "text-ink" : undefined}>
            {message}
          </li>
        ))}
      </ul>
      {more_differences !== undefined && <p>And {countOf(more_differences, "more difference")}.</p>}
      {!equal && <p>A cutover mends most of these. Rehearse one to see the SQL for the rest.</p>}
    </Notice>
  );
}

interface VerificationProps {
  row: TableRow;
  last: VerificationView | undefined;
  title?: ReactNode;
  action?: ReactNode;
}

/** A table's last comparison. */
export function Verification({ row, last, title, action }: VerificationProps): ReactNode {
  const { label, tone } = verdictLook(row);
  const standing = row.verified?.verdict === "refreshed_since" ? undefined : last;
  const unnamed = standing && describeUnnamedRows(standing);
  return (
    <div className="space-y-1.5">
      <div className="flex flex-wrap items-center gap-x-3 gap-y-1">
        {title}
        <Badge tone={tone}>{label}</Badge>
        {action}
        {last && (
          <span className="text-[13px] text-muted tabular-nums sm:ml-auto">
            {describeRows(last)}Last verified {formatMoment(last.verified_at)}
          </span>
        )}
      </div>
      {last?.error && (
        <p className="text-[13px] wrap-anywhere text-muted">
          {last.error.message} {last.error.hint}
        </p>
      )}
      {unnamed && <p className="text-[13px]">{unnamed}</p>}
      {standing && standing.differing_keys.length > 0 && (
        <ul
          aria-label="Some differing keys"
          className="space-y-0.5 border-l-2 pl-3 text-[13px] wrap-anywhere text-muted"
        >
          {standing.differing_keys.map((differing, index) => (
            <li key={index}>
              {labelOf(differing.difference)}: <code className="text-xs text-ink">{describeKey(differing)}</code>
            </li>
          ))}
        </ul>
      )}
    </div>
  );
}
