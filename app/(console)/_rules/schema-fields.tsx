"use client";

import { ArrowRight } from "lucide-react";
import { type ReactNode, useId, useState } from "react";
import { countOf } from "@/app/_ui/format";
import { LabelText, SearchField, TextField } from "@/app/_ui/inputs";
import { matchesSearch } from "@/app/_ui/selection";
import type { ListedTable } from "@/lib/domain/views/view";
import { faultOfSchemaName } from "./rule-edits";

/** A database may have a schema for each of thousands of tenants. */
const SCHEMAS_SHOWN = 8;

interface SchemaFieldsProps {
  /** By the upstream's schema. */
  typed: ReadonlyMap<string, string>;
  tables: readonly ListedTable[] | undefined;
  isReadOnly: boolean;
  onChange: (schema: string, name: string) => void;
}

export function SchemaFields({ typed, tables = [], isReadOnly, onChange }: SchemaFieldsProps): ReactNode {
  const titleId = useId();
  const [search, setSearch] = useState("");
  const all = [...new Set([...tables.map(({ schema }) => schema), ...typed.keys()])];
  const found = all.filter((schema) => matchesSearch(schema, search));
  const shown = found.filter((schema, at) => at < SCHEMAS_SHOWN || typed.has(schema));
  return (
    <div role="group" aria-labelledby={titleId} className="space-y-1.5">
      <p id={titleId} className="font-medium">
        <LabelText label="Schemas in the destination" setting="destination_schemas" />
      </p>
      {all.length > SCHEMAS_SHOWN && <SearchField label="Find a schema" value={search} onChange={setSearch} />}
      {shown.map((schema) => {
        const name = typed.get(schema) ?? "";
        return (
          <div key={schema} className="grid max-w-lg grid-cols-[2fr_auto_3fr] items-start gap-x-3">
            <span className="min-w-0 pt-2 wrap-anywhere">{schema}</span>
            <ArrowRight aria-hidden className="mt-2.5 size-4 text-muted" />
            <TextField
              isLabelHidden
              label={`Schema ${schema} arrives as`}
              placeholder={schema}
              readOnly={isReadOnly}
              value={name}
              error={name.trim() === "" ? undefined : faultOfSchemaName(name.trim())}
              onChange={({ target }) => {
                onChange(schema, target.value);
              }}
            />
          </div>
        );
      })}
      <p className="text-[13px] text-muted">
        {shown.length < found.length && `Search for the other ${countOf(found.length - shown.length, "schema")}. `}A
        schema that is left blank keeps its name. Types, sequences and functions go along.
      </p>
    </div>
  );
}
