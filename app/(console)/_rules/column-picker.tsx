"use client";

import { type ReactNode, useId, useState } from "react";
import { Badge } from "@/app/_ui/badge";
import { Button } from "@/app/_ui/button";
import { countOf, nameSome } from "@/app/_ui/format";
import { LabelText, SearchField, Select, TextField } from "@/app/_ui/inputs";
import { matchesSearch } from "@/app/_ui/selection";
import { Empty } from "@/app/_ui/states";
import { VirtualRows } from "@/app/_ui/virtual-rows";
import type { ColumnRule, TableRule } from "@/lib/domain/source/rules";
import {
  choiceOf,
  type ColumnChoice,
  columnRuleOf,
  constantText,
  copyRuleOf,
  keyOf,
  type PreviewedColumn,
  withColumn,
} from "./rule-draft";

/** `new` is no choice, but what a new column has until one is made. */
type Shown = ColumnChoice | "new";

const LABELS: Record<Shown, string> = {
  new: "Not chosen: left out",
  copy: "Copy",
  omit: "Omit",
  null: "NULL",
  hash: "Hash",
  email: "Email-like hash",
  value: "Fixed value",
};

interface ColumnPickerProps {
  rule: TableRule;
  stored: TableRule | undefined;
  columns: readonly PreviewedColumn[];
  newColumns: ReadonlySet<string>;
  /** By the rule, or because they are generated from what it keeps out. */
  omitted: readonly string[];
  onChange: (rule: TableRule) => void;
}

export function ColumnPicker({ rule, stored, columns, newColumns, omitted, onChange }: ColumnPickerProps): ReactNode {
  const titleId = useId();
  const [search, setSearch] = useState("");
  const keys = new Map(columns.map((column) => [column, keyOf(column, columns)]));
  const known = new Set(keys.values());
  const gone = Object.keys(rule.columns ?? {}).filter((key) => !known.has(key));
  // New columns are the last of a table, and what the user has come for.
  const shown = columns
    .filter(({ name }) => matchesSearch(name, search))
    .sort((a, b) => Number(newColumns.has(b.name)) - Number(newColumns.has(a.name)));
  return (
    <div role="group" aria-labelledby={titleId} className="space-y-1.5">
      <p id={titleId} className="font-medium">
        <LabelText label="Columns" setting="columns" />
      </p>
      <div className="rounded-lg border">
        <div className="flex items-center gap-3 px-3 py-2">
          <SearchField label="Search columns" value={search} onChange={setSearch} />
          <span className="text-[13px] text-muted tabular-nums">{countOf(columns.length, "column")}</span>
        </div>
        <VirtualRows rows={shown} keyOf={({ name }) => name} estimatedRowPx={45} className="max-h-72">
          {(column) => {
            const key = keys.get(column) ?? column.name;
            const given = columnRuleOf(rule, key);
            return (
              <ColumnRow
                column={column}
                given={given}
                isNew={newColumns.has(column.name)}
                isDerived={given === undefined && omitted.includes(column.name)}
                onChange={(next) => {
                  onChange(withColumn(rule, key, next === "copy" ? copyRuleOf(column, stored, newColumns) : next));
                }}
              />
            );
          }}
        </VirtualRows>
        {shown.length === 0 && <Empty>No column matches the search.</Empty>}
      </div>
      <p className="text-[13px] text-muted">
        Each column offers what can work for it. Once a rule names one, columns that the table gains later are left out
        until you choose for them.
      </p>
      {gone.length > 0 && (
        <div className="flex flex-wrap items-center gap-2 text-[13px] wrap-anywhere text-muted">
          The rule also names {nameSome(gone)}, which this table does not have now.
          <Button
            small
            onClick={() => {
              onChange(gone.reduce((rest, key) => withColumn(rest, key, undefined), rule));
            }}
          >
            Take out of the rule
          </Button>
        </div>
      )}
    </div>
  );
}

interface ColumnRowProps {
  column: PreviewedColumn;
  given: ColumnRule | undefined;
  isNew: boolean;
  isDerived: boolean;
  onChange: (given: ColumnRule | undefined) => void;
}

function ColumnRow({ column, given, isNew, isDerived, onChange }: ColumnRowProps): ReactNode {
  const { name, type, is_key, rule_key, choices } = column;
  const unnamed = isNew ? "new" : "copy";
  const choice: Shown = given === undefined ? unnamed : choiceOf(given);
  const offered: Shown[] = isNew ? ["new", ...choices] : choices;
  const options = offered.map((one): [Shown, string] => [one, LABELS[one]]);
  // A change of the column's type may have outdated the stored choice.
  if (!offered.includes(choice)) options.push([choice, `${LABELS[choice]} (cannot work)`]);
  return (
    <div className="grid grid-cols-[minmax(0,1fr)_9.5rem] items-center gap-x-3 gap-y-1.5 px-3 py-1.5 sm:grid-cols-[minmax(0,1fr)_14rem]">
      <div className="flex flex-wrap items-center gap-x-2 wrap-anywhere">
        <span className="font-medium">{name}</span>
        <span className="text-[13px] text-muted">
          {type}
          {rule_key !== null && rule_key !== name && `, named ${rule_key} in the rule`}
        </span>
        {is_key && <Badge tone="idle">Key</Badge>}
        {isNew && <Badge tone="warn">New</Badge>}
        {isDerived && <span className="text-[13px] text-warn">Left out: it is generated from a hidden column</span>}
      </div>
      <Select
        label={`Column ${name}`}
        value={choice}
        options={options}
        isMarked={choice !== "copy"}
        onChange={(next) => {
          if (next === "value") onChange({ value: "" });
          else onChange(next === "new" ? undefined : next);
        }}
      />
      {typeof given === "object" && choice === "value" && (
        <div className="col-start-2">
          <TextField
            isLabelHidden
            label={`Value of ${name}`}
            placeholder="In every row"
            value={constantText(given.value)}
            onChange={({ target: { value } }) => {
              onChange({ value });
            }}
          />
        </div>
      )}
    </div>
  );
}
