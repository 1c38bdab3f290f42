"use client";

import type { ReactNode } from "react";
import type { ListedTable } from "@/lib/domain/views/view";
import { ExcludeField } from "./exclude-field";
import { applyEdits, type RuleEdits, type Rules } from "./rule-edits";
import { RuleList } from "./rule-list";
import { SchemaFields } from "./schema-fields";
import type { Previewer } from "./use-previews";

interface RulesEditorProps {
  stored: Rules;
  edits: RuleEdits;
  /** The upstream's. Undefined until they are read, and if they cannot be. */
  tables: readonly ListedTable[] | undefined;
  /** Null for a viewer who may only look. */
  previewer: Previewer | null;
  /** The table whose rule is opened at once. */
  sought?: string;
  onChange: (edits: RuleEdits) => void;
}

/** `exclude`, `destination_schemas` and `table_rules`, for the wizard and for a source's settings. */
export function RulesEditor({ stored, edits, tables, previewer, sought, onChange }: RulesEditorProps): ReactNode {
  const rules = applyEdits(stored, edits);
  return (
    <div className="space-y-5">
      <ExcludeField
        text={edits.exclude ?? stored.exclude.join("\n")}
        patterns={rules.exclude}
        tables={tables}
        isReadOnly={!previewer}
        onChange={(exclude) => {
          onChange({ ...edits, exclude });
        }}
      />
      <SchemaFields
        typed={new Map([...Object.entries(stored.destination_schemas), ...edits.schemas])}
        tables={tables}
        isReadOnly={!previewer}
        onChange={(schema, name) => {
          onChange({ ...edits, schemas: new Map(edits.schemas).set(schema, name) });
        }}
      />
      <RuleList
        stored={stored.table_rules}
        rules={rules}
        tables={tables}
        previewer={previewer}
        sought={sought}
        onChange={(table, rule) => {
          onChange({ ...edits, rules: new Map(edits.rules).set(table, rule) });
        }}
      />
    </div>
  );
}
