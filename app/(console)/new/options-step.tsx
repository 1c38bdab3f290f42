"use client";

import type { ReactNode } from "react";
import { Choices, TextField } from "@/app/_ui/inputs";
import type { Definition } from "@/lib/domain/definition";
import { EXISTING_ROWS_LABEL, EXISTING_ROWS_OPTIONS } from "../_sources/table-choices";

export type Options = Pick<Definition, "existing_rows" | "on_table_trouble" | "schema_changes" | "publication">;

export const DEFAULT_OPTIONS: Options = {
  existing_rows: "refuse",
  on_table_trouble: "isolate",
  schema_changes: "follow",
  publication: null,
};

export function OptionsStep({
  options,
  onChange,
}: {
  options: Options;
  onChange: (options: Options) => void;
}): ReactNode {
  const set =
    <Key extends keyof Options>(key: Key) =>
    (value: Options[Key]): void => {
      onChange({ ...options, [key]: value });
    };
  return (
    <>
      <Choices
        label={EXISTING_ROWS_LABEL}
        value={options.existing_rows}
        options={EXISTING_ROWS_OPTIONS}
        onChange={set("existing_rows")}
      />
      <Choices
        label="If one table cannot take its changes (on_table_trouble)"
        value={options.on_table_trouble}
        options={{
          isolate: { title: "Hold that table", effect: "The others go on. It catches up once the cause is gone." },
          halt: { title: "Halt the source", effect: "All tables wait, and stay consistent with each other." },
        }}
        onChange={set("on_table_trouble")}
      />
      <Choices
        label="If a table’s columns change upstream (schema_changes)"
        value={options.schema_changes}
        options={{
          follow: { title: "Follow", effect: "Change the destination’s table to match." },
          hold: { title: "Hold", effect: "Park the table’s changes until you decide." },
        }}
        onChange={set("schema_changes")}
      />
      <TextField
        label="Your own publication (optional)"
        help="Used as it is, with its row filters and column lists. Without one, Tidemark makes its own."
        value={options.publication ?? ""}
        onChange={({ target }) => {
          set("publication")(target.value || null);
        }}
      />
    </>
  );
}
