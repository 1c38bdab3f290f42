"use client";

import { type ReactNode, useId } from "react";
import { countOf, nameSome } from "@/app/_ui/format";
import { TextArea } from "@/app/_ui/inputs";
import { faultOfPattern } from "@/lib/domain/source/exclusion";
import type { ListedTable } from "@/lib/domain/views/view";
import { excludedAmong } from "./listed-tables";

/** Each line's matches take a pass over all tables, at every key. */
const PATTERNS_EXPLAINED_MAX = 20;

interface ExcludeFieldProps {
  text: string;
  patterns: readonly string[];
  tables: readonly ListedTable[] | undefined;
  isReadOnly: boolean;
  onChange: (text: string) => void;
}

export function ExcludeField({ text, patterns, tables, isReadOnly, onChange }: ExcludeFieldProps): ReactNode {
  const helpId = useId();
  const explained = patterns.filter(
    (pattern, at) => faultOfPattern(pattern) ?? (tables && at >= patterns.length - PATTERNS_EXPLAINED_MAX),
  );
  return (
    <div className="space-y-1.5">
      <TextArea
        label="Tables to leave out"
        setting="exclude"
        aria-describedby={helpId}
        aria-invalid={patterns.some(faultOfPattern)}
        autoCapitalize="none"
        readOnly={isReadOnly}
        value={text}
        onChange={({ target }) => {
          onChange(target.value);
        }}
      />
      <div id={helpId} className="space-y-1 text-[13px] wrap-anywhere text-muted">
        <p>One pattern on each line, such as audit.* or public.tmp_*. They hold for later tables too.</p>
        {explained.map((pattern) => (
          <p key={pattern}>
            <code className="text-xs text-ink">{pattern}</code> <Matches pattern={pattern} tables={tables ?? []} />
          </p>
        ))}
      </div>
    </div>
  );
}

function Matches({ pattern, tables }: { pattern: string; tables: readonly ListedTable[] }): ReactNode {
  const fault = faultOfPattern(pattern);
  if (fault) return <span className="text-bad">is not a pattern. {fault}.</span>;
  const names = [...excludedAmong(tables, [pattern])].flatMap(({ table, partitioned }) => (partitioned ? [] : table));
  if (names.length > 0) return `leaves out ${countOf(names.length, "table")}: ${nameSome(names)}.`;
  const isSchema = tables.some(({ schema }) => schema === pattern);
  return <span className="text-warn">matches no table now.{isSchema && ` The whole schema is ${pattern}.*`}</span>;
}
