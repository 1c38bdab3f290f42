import type { ReactNode } from "react";
import { Copyable } from "@/app/_ui/copyable";
import { Disclosure } from "@/app/_ui/disclosure";
import { countOf, formatBytes, formatCompact, formatCount } from "@/app/_ui/format";
import { Meter } from "@/app/_ui/meter";
import { Section } from "@/app/_ui/section";
import type { LeftBehind, PlanView } from "@/lib/domain/views/dashboard-view";
import { Figure } from "../_sources/figures";

const LEFT_BEHIND_TITLES: Record<LeftBehind["until"], string> = {
  never: "Not copied",
  cutover: "Not until a cutover",
};

export function PlanSections({ plan, hasOwnPublication }: { plan: PlanView; hasOwnPublication: boolean }): ReactNode {
  if (plan.table_count === 0)
    return (
      <Section title="What is copied">
        <p className="text-muted">No table, as things stand. The preflight says why.</p>
      </Section>
    );
  return (
    <>
      <Section title="What is copied">
        <Sizes plan={plan} />
      </Section>
      <Section
        title="What is created"
        description={`Upstream, a replication slot${hasOwnPublication ? "" : " and two publications"}. In the destination, the schema tidemark for progress, and ${countOf(plan.new_table_count, "table")}.`}
      >
        <Ddl plan={plan} />
      </Section>
      <Section title="What is left behind">
        <div className="space-y-3">
          {Object.entries(LEFT_BEHIND_TITLES).map(([until, title]) => {
            const items = plan.left_behind.filter((item) => item.until === until);
            return (
              items.length > 0 && (
                <div key={until}>
                  <h3 className="text-xs font-medium text-muted">{title}</h3>
                  <ul className="mt-1 list-disc space-y-1 pl-5 text-[13px] wrap-anywhere marker:text-muted">
                    {items.map(({ message }) => (
                      <li key={message}>{message}</li>
                    ))}
                  </ul>
                </div>
              )
            );
          })}
        </div>
      </Section>
    </>
  );
}

function Sizes({ plan }: { plan: PlanView }): ReactNode {
  const existingCount = plan.table_count - plan.new_table_count;
  return (
    <div className="space-y-4">
      <dl className="grid grid-cols-3 gap-4">
        <Figure label="Tables" value={formatCount(plan.table_count)}>
          {existingCount > 0
            ? `${formatCount(existingCount)} already in the destination`
            : "All new to the destination"}
        </Figure>
        <Figure label="Rows" value={plan.estimated_rows > 0 ? `~${formatCompact(plan.estimated_rows)}` : "–"}>
          {plan.estimated_rows > 0 ? "The planner’s estimate" : "Empty, or never analyzed"}
        </Figure>
        <Figure label="Size" value={plan.estimated_bytes > 0 ? `~${formatBytes(plan.estimated_bytes)}` : "–"}>
          Without indexes
        </Figure>
      </dl>
      <ul aria-label="Largest tables" className="space-y-1.5 text-[13px] tabular-nums">
        {plan.largest.map(({ table, estimated_bytes: bytes }) => (
          <li key={table} className="grid grid-cols-[2fr_1fr_4.5rem] items-center gap-3 sm:grid-cols-[1fr_1fr_4.5rem]">
            <span className="wrap-anywhere">{table}</span>
            <Meter label={`Share of ${table}`} fraction={bytes / Math.max(1, plan.estimated_bytes)} />
            <span className="text-right text-muted">{formatBytes(bytes)}</span>
          </li>
        ))}
      </ul>
    </div>
  );
}

function Ddl({ plan: { ddl, ddl_table_count, new_table_count } }: { plan: PlanView }): ReactNode {
  if (ddl.length === 0)
    return <p className="text-muted">The destination has every table, so there is no DDL to run for them.</p>;
  const part = ddl_table_count < new_table_count ? `, for the first ${countOf(ddl_table_count, "table")}` : "";
  return (
    <Disclosure title={`The DDL: ${countOf(ddl.length, "statement")}${part}`}>
      <p className="text-[13px] text-muted">
        Tidemark runs it for you. It adds a table’s keys and indexes after the rows.
      </p>
      <Copyable label="DDL" text={ddl.map((statement) => `${statement};`).join("\n")} />
    </Disclosure>
  );
}
