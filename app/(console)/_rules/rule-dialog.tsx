"use client";

import { type ReactNode, useId, useState } from "react";
import { useLookup } from "@/app/_client/queries";
import { Button } from "@/app/_ui/button";
import { Modal } from "@/app/_ui/dialog";
import { Choices, type Explained, TextArea, TextField } from "@/app/_ui/inputs";
import { Loaded } from "@/app/_ui/states";
import type { TableRule } from "@/lib/domain/source/rules";
import type { RulePreview } from "@/lib/domain/views/rule-view";
import { ColumnPicker } from "./column-picker";
import { faultsOf, withField } from "./rule-draft";
import { RuleSample } from "./rule-sample";
import { type Previewer, useRulePreview } from "./use-previews";

const DELETES: Record<NonNullable<TableRule["deletes"]>, Explained> = {
  apply: { title: "Delete them", effect: "The table has the upstream’s rows." },
  keep: { title: "Keep them", effect: "An archive. It has its key, and no other constraint." },
};

interface RuleDialogProps {
  initial: TableRule;
  /** As the source has it. That one knows its columns' former names, and which columns are newer than itself. */
  stored: TableRule | undefined;
  previewer: Previewer;
  onDone: (rule: TableRule) => void;
  onClose: () => void;
}

export function RuleDialog({ initial, stored, previewer, onDone, onClose }: RuleDialogProps): ReactNode {
  const whereHelpId = useId();
  const [rule, setRule] = useState(initial);
  const faults = faultsOf(rule);
  const isWellFormed = Object.keys(faults).length === 0;
  const table = useLookup<RulePreview>(previewer.path, {
    ...previewer.body,
    rule: stored ?? { table: initial.table },
    rows: 0,
  });
  const { query: preview, isCurrent } = useRulePreview(previewer, isWellFormed ? rule : null);
  // It may be refused for a right that the role is yet to be given, and the server judges it again anyway.
  const isRefused = isCurrent && Boolean(preview.data?.error);

  return (
    <Modal
      editor
      title={`Rule for ${table.data?.table ?? initial.table}`}
      description="What it keeps out never reaches the destination. It covers the table’s partitions too."
      onClose={onClose}
      actions={
        <Button
          variant={isRefused ? "secondary" : "primary"}
          disabled={!isWellFormed || !table.data}
          onClick={() => {
            onDone(rule);
          }}
        >
          {isRefused ? "Use it anyway" : "Use this rule"}
        </Button>
      }
    >
      <Loaded query={table} loading="Reading the table’s columns…">
        {({ columns, arrival }) => (
          <>
            <ColumnPicker
              rule={rule}
              stored={stored}
              columns={columns}
              newColumns={new Set([arrival, preview.data?.arrival].flatMap((one) => one?.new_columns ?? []))}
              omitted={isCurrent ? (preview.data?.arrival?.omitted_columns ?? []) : []}
              onChange={setRule}
            />
            {faults.columns && <p className="text-[13px] text-bad">{faults.columns}</p>}
            <div className="grid gap-4 sm:grid-cols-[2fr_1fr]">
              <div className="space-y-1.5">
                <TextArea
                  label="Only rows where"
                  setting="where"
                  rows={2}
                  autoCapitalize="none"
                  aria-describedby={whereHelpId}
                  aria-invalid={faults.where !== undefined}
                  defaultValue={initial.where}
                  onChange={({ target: { value } }) => {
                    setRule(withField(rule, "where", value.trim() || undefined));
                  }}
                />
                <p id={whereHelpId} className={faults.where ? "text-[13px] text-bad" : "text-[13px] text-muted"}>
                  {faults.where ?? "One SQL expression, such as region = 'eu'. Blank means all rows."}
                </p>
              </div>
              <TextField
                label="Name in the destination"
                help="Blank keeps its own."
                error={faults.as}
                defaultValue={initial.as}
                onChange={({ target: { value } }) => {
                  setRule(withField(rule, "as", value.trim() || undefined));
                }}
              />
            </div>
            <Choices
              label="Rows that the upstream deletes"
              setting="deletes"
              value={rule.deletes ?? "apply"}
              options={DELETES}
              onChange={(deletes) => {
                const isImplied = deletes === "apply" && stored?.deletes !== "apply";
                setRule(withField(rule, "deletes", isImplied ? undefined : deletes));
              }}
            />
            {isWellFormed && <RuleSample query={preview} isCurrent={isCurrent} />}
          </>
        )}
      </Loaded>
    </Modal>
  );
}
