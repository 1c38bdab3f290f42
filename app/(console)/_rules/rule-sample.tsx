"use client";

import type { UseQueryResult } from "@tanstack/react-query";
import clsx from "clsx";
import { type ReactNode, useId } from "react";
import { Notice, ProblemNotice } from "@/app/_ui/notice";
import { RequestError } from "@/app/_ui/request-error";
import type { RulePreview } from "@/lib/domain/views/rule-view";

/** Some rows as the rule would let them arrive, or why it cannot work. */
export function RuleSample({
  query,
  isCurrent,
}: {
  query: UseQueryResult<RulePreview>;
  isCurrent: boolean;
}): ReactNode {
  const titleId = useId();
  const { error, arrival, sample, table } = query.data ?? {};
  return (
    <div role="group" aria-labelledby={titleId} aria-busy={!isCurrent} className="space-y-1.5">
      <div className="flex flex-wrap items-baseline gap-x-3">
        <p id={titleId} className="font-medium">
          Preview
        </p>
        <p role="status" className="text-[13px] wrap-anywhere text-muted">
          {isCurrent ? sample && `Arrives as ${arrival?.destination_table ?? table ?? ""}` : "Trying the rule…"}
        </p>
      </div>
      <RequestError error={query.error} />
      {error && (
        <div role="alert">
          <ProblemNotice level="error" problem={error} />
        </div>
      )}
      {sample && <Rows sample={sample} masked={arrival?.masked_columns ?? []} />}
      {sample?.rows.length === 0 && (
        <p className="text-[13px] text-warn">
          {arrival?.filtered ? "None of the rows that were searched meets the filter." : "The table has no rows."}
        </p>
      )}
      {arrival && arrival.masked_columns.length > 0 && (
        <p className="text-[13px] text-muted">Hashes here are under another key than the source’s.</p>
      )}
      {arrival && arrival.left_out.length > 0 && (
        <Notice level="info" title="These no longer fit, and are left out">
          {arrival.left_out.join(", ")}
        </Notice>
      )}
    </div>
  );
}

function Rows({ sample, masked }: { sample: NonNullable<RulePreview["sample"]>; masked: string[] }): ReactNode {
  const isMasked = sample.columns.map((name) => masked.includes(name));
  return (
    <div tabIndex={0} role="group" aria-label="Rows as they would arrive" className="overflow-x-auto rounded-lg border">
      <table className="w-full text-left text-xs whitespace-nowrap">
        <thead className="bg-sunken/50 text-muted">
          <tr>
            {sample.columns.map((name, at) => (
              <th key={name} scope="col" className="px-3 py-1.5 font-medium">
                {name} {isMasked[at] && <span className="font-normal">(masked)</span>}
              </th>
            ))}
          </tr>
        </thead>
        <tbody className="font-mono">
          {sample.rows.map((row, rowAt) => (
            <tr key={rowAt} className="border-t">
              {row.map((value, at) => (
                <td key={at} className={clsx("max-w-96 truncate px-3 py-1.5", isMasked[at] && "bg-accent/5")}>
                  {value ?? <span className="text-muted italic">NULL</span>}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
