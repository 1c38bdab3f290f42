"use client";

import { Pencil, Plus, X } from "lucide-react";
import { type ReactNode, useId, useRef, useState } from "react";
import { Button } from "@/app/_ui/button";
import { LabelText } from "@/app/_ui/inputs";
import type { TableRule } from "@/lib/domain/source/rules";
import type { ListedTable } from "@/lib/domain/views/view";
import { fullName, type PlacedRule, ruleCovering } from "./listed-tables";
import { RuleDialog } from "./rule-dialog";
import { saysNothing } from "./rule-draft";
import type { Rules } from "./rule-edits";
import { RuleSummary } from "./rule-summary";
import { TablePicker } from "./table-picker";
import { type Previewer, usePlacedRules } from "./use-previews";

interface RuleListProps {
  stored: readonly TableRule[];
  /** With the edits. */
  rules: Rules;
  tables: readonly ListedTable[] | undefined;
  previewer: Previewer | null;
  sought: string | undefined;
  onChange: (table: string, rule: TableRule | null) => void;
}

export function RuleList({ stored, rules, tables, previewer, sought, onChange }: RuleListProps): ReactNode {
  const titleId = useId();
  const adder = useRef<HTMLButtonElement>(null);
  const [isPicking, setIsPicking] = useState(false);
  // Undefined until the user has opened or closed a rule.
  const [opened, setOpened] = useState<TableRule | null>();
  const placed = usePlacedRules(previewer, rules.table_rules, tables);
  const open = opened === undefined && sought && tables ? ruleCovering(placed, tables, sought) : opened;

  function pick({ table }: ListedTable): void {
    // The dialog gives the focus back to where it was, and the picker will be gone.
    adder.current?.focus();
    setIsPicking(false);
    const own = placed.find((one) => one.table?.table === table)?.rule;
    const removed = stored.find((rule) => fullName(rule.table) === fullName(table));
    setOpened(own ?? { table: removed?.table ?? table });
  }

  return (
    <div role="group" aria-labelledby={titleId} className="space-y-2">
      <p id={titleId} className="font-medium">
        <LabelText label="Rules for tables" setting="table_rules" />
      </p>
      {placed.length === 0 ? (
        <p className="text-[13px] text-muted">
          None. A rule masks a table’s columns, filters its rows, renames it, or keeps its deleted rows.
        </p>
      ) : (
        <ul className="divide-y rounded-lg border">
          {placed.map(({ rule, table }) => (
            <li key={rule.table} className="flex flex-wrap items-start gap-2 px-3 py-2.5">
              <div className="min-w-0 flex-1 basis-64 space-y-1 wrap-anywhere">
                <p className="font-medium">
                  {rule.table} <Whereabouts rule={rule} table={table} />
                </p>
                <RuleSummary rule={rule} />
              </div>
              {previewer && (
                <>
                  <Button
                    small
                    icon={Pencil}
                    aria-label={`Edit the rule for ${rule.table}`}
                    disabled={table === null}
                    onClick={() => {
                      setOpened(rule);
                    }}
                  >
                    Edit
                  </Button>
                  <Button
                    small
                    icon={X}
                    aria-label={`Remove the rule for ${rule.table}`}
                    onClick={({ detail }) => {
                      // The next rule moves under the pointer, and a double click would take that one too.
                      if (detail > 1) return;
                      onChange(rule.table, null);
                      adder.current?.focus({ preventScroll: true });
                    }}
                  >
                    Remove
                  </Button>
                </>
              )}
            </li>
          ))}
        </ul>
      )}
      {previewer && (
        <Button
          ref={adder}
          small
          icon={Plus}
          aria-expanded={isPicking}
          disabled={!tables}
          onClick={({ detail }) => {
            if (detail <= 1) setIsPicking(!isPicking);
          }}
        >
          Add a rule
        </Button>
      )}
      {isPicking && tables && <TablePicker tables={tables} exclude={rules.exclude} placed={placed} onPick={pick} />}
      {open && previewer && (
        <RuleDialog
          key={open.table}
          initial={open}
          stored={stored.find(({ table }) => table === open.table)}
          previewer={previewer}
          onClose={() => {
            setOpened(null);
          }}
          onDone={(rule) => {
            if (rule !== open) onChange(rule.table, saysNothing(rule) ? null : rule);
            setOpened(null);
          }}
        />
      )}
    </div>
  );
}

function Whereabouts({ rule, table }: PlacedRule): ReactNode {
  if (table === null)
    return (
      <span className="text-[13px] font-normal text-warn">
        is gone from the upstream. The rule holds for the next table of that name.
      </span>
    );
  const isRenamed = table && fullName(table.table) !== fullName(rule.table);
  return isRenamed && <span className="text-[13px] font-normal text-muted">is now {table.table}</span>;
}
