import type { ReactNode } from "react";
import type { ColumnRule, TableRule } from "@/lib/domain/source/rules";
import { constantText, saysNothing } from "./rule-draft";

/** All that a rule says, since a read-only viewer cannot open it. */
export function RuleSummary({ rule }: { rule: TableRule }): ReactNode {
  const { as, where, columns = {}, deletes } = rule;
  const named = Object.entries(columns).map(([key, given]) => `${key}: ${describe(given)}`);
  return (
    <div className="space-y-0.5 text-[13px] text-muted">
      {saysNothing(rule) && <p>It changes nothing.</p>}
      {as !== undefined && <p>Arrives as {as}</p>}
      {where !== undefined && (
        <p>
          Only rows where <code className="text-xs whitespace-pre-wrap text-ink">{where}</code>
        </p>
      )}
      {named.length > 0 && <p>{named.join(" · ")}</p>}
      {deletes === "keep" && <p>An archive: deleted rows stay</p>}
    </div>
  );
}

function describe(given: ColumnRule): string {
  return typeof given === "string" ? given : `“${constantText(given.value)}”`;
}
