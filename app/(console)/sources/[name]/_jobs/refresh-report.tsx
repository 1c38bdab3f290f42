import type { ReactNode } from "react";
import { Copyable } from "@/app/_ui/copyable";
import { countOf, formatCount } from "@/app/_ui/format";
import type { RefreshResult } from "@/lib/domain/jobs/job";
import type { RowDifference } from "@/lib/domain/source/report";

const TABLES_LISTED_MAX = 10;

function rowsOf({ inserted, updated, deleted }: RowDifference): number {
  return inserted + updated + deleted;
}

function describe({ inserted, updated, deleted }: RowDifference, preview: boolean): string {
  const [insert, update, remove] = [inserted, updated, deleted].map(formatCount) as [string, string, string];
  return preview
    ? `${insert} to insert, ${update} to update, ${remove} to delete`
    : `${insert} inserted, ${update} updated, ${remove} deleted`;
}

export function RefreshReport({ result }: { result: RefreshResult }): ReactNode {
  const differing = result.tables.filter((table) => rowsOf(table) > 0).sort((a, b) => rowsOf(b) - rowsOf(a));
  const changes = [...new Set(result.tables.flatMap((table) => table.changes ?? []))];
  const ddl = result.tables.flatMap((table) => table.ddl ?? []).map((statement) => `${statement};`);
  return (
    <div className="space-y-1 text-[13px] tabular-nums">
      <p>
        Rows: {describe(result, result.preview)}.{" "}
        <span className="text-muted">
          {rowsOf(result) === 0 && ddl.length === 0
            ? "The destination was equal to the upstream."
            : result.preview && "Nothing was written."}
        </span>
      </p>
      {result.tables.length > 1 && differing.length > 0 && (
        <ul className="space-y-0.5 border-l-2 pl-3 wrap-anywhere text-muted">
          {differing.slice(0, TABLES_LISTED_MAX).map((table) => (
            <li key={table.table}>
              {table.table}: {describe(table, result.preview)}
            </li>
          ))}
          {differing.length > TABLES_LISTED_MAX && (
            <li>And {countOf(differing.length - TABLES_LISTED_MAX, "more table")}</li>
          )}
        </ul>
      )}
      {ddl.length > 0 && (
        <>
          <p>
            {changes.join(" ")} {result.preview ? "A refresh would also run:" : "The refresh also ran:"}
          </p>
          <Copyable label="The change of schema" text={ddl.join("\n")} />
        </>
      )}
    </div>
  );
}
