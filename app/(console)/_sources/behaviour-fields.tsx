"use client";

import type { ReactNode } from "react";
import { formatSeconds } from "@/app/_ui/format";
import { Choices, type Explained, LabelText, Segmented } from "@/app/_ui/inputs";
import type { Definition } from "@/lib/domain/definition";
import { EXISTING_ROWS_LABEL, EXISTING_ROWS_OPTIONS } from "./table-choices";

/** The options that both the form and a source's settings offer. */
export type Behaviour = Pick<
  Definition,
  "existing_rows" | "on_table_trouble" | "schema_changes" | "sequences" | "horizon_guard" | "verify_every_seconds"
>;

export const DEFAULT_BEHAVIOUR: Behaviour = {
  existing_rows: "refuse",
  on_table_trouble: "isolate",
  schema_changes: "follow",
  sequences: "follow",
  horizon_guard: null,
  verify_every_seconds: null,
};

const GUARDS: Record<NonNullable<Behaviour["horizon_guard"]> | "automatic", Explained> = {
  automatic: { title: "Automatic", effect: "Ephemeral if the standby sends no feedback, else off." },
  ephemeral: { title: "Ephemeral", effect: "Only while the worker runs. A pause can cost a new copy." },
  persistent: { title: "Persistent", effect: "Also during a pause. Holds back catalog vacuum meanwhile." },
  off: { title: "Off", effect: "Without feedback, a vacuum on the primary can break the slot." },
};

/** By the interval in seconds. */
const SCHEDULES = { never: "Never", "3600": "Hourly", "86400": "Daily", "604800": "Weekly" };

interface BehaviourFieldsProps {
  value: Behaviour;
  /** A horizon guard takes a standby, and its primary's address. */
  hasPrimary: boolean;
  onChange: (changes: Partial<Behaviour>) => void;
}

export function BehaviourFields({ value, hasPrimary, onChange }: BehaviourFieldsProps): ReactNode {
  const set =
    <Key extends keyof Behaviour>(key: Key) =>
    (chosen: Behaviour[Key]): void => {
      onChange({ [key]: chosen });
    };
  return (
    <>
      <Choices
        label={EXISTING_ROWS_LABEL}
        setting="existing_rows"
        value={value.existing_rows}
        options={EXISTING_ROWS_OPTIONS}
        onChange={set("existing_rows")}
      />
      <Choices
        label="If one table cannot take its changes"
        setting="on_table_trouble"
        value={value.on_table_trouble}
        options={{
          isolate: { title: "Hold that table", effect: "The others go on. It catches up once the cause is gone." },
          halt: { title: "Halt the source", effect: "All tables wait, and stay consistent with each other." },
        }}
        onChange={set("on_table_trouble")}
      />
      <Choices
        label="If a table’s columns change upstream"
        setting="schema_changes"
        value={value.schema_changes}
        options={{
          follow: { title: "Follow", effect: "Change the destination’s table to match." },
          hold: { title: "Ask first", effect: "Park the table’s changes until you approve the DDL." },
        }}
        onChange={set("schema_changes")}
      />
      <Choices
        label="The destination’s sequences"
        setting="sequences"
        value={value.sequences}
        options={{
          follow: { title: "Follow", effect: "Keep them at the upstream’s positions." },
          locked: { title: "Follow and lock", effect: "They give no values until cutover." },
          off: { title: "Leave alone", effect: "They stay where they are." },
        }}
        onChange={set("sequences")}
      />
      {hasPrimary && (
        <Choices
          label="Protect the standby’s slot from the primary’s vacuum"
          setting="horizon_guard"
          value={value.horizon_guard ?? "automatic"}
          options={GUARDS}
          onChange={(guard) => {
            onChange({ horizon_guard: guard === "automatic" ? null : guard });
          }}
        />
      )}
      <Schedule seconds={value.verify_every_seconds} onChange={set("verify_every_seconds")} />
    </>
  );
}

function Schedule({
  seconds,
  onChange,
}: {
  seconds: number | null;
  onChange: (seconds: number | null) => void;
}): ReactNode {
  const value = String(seconds ?? "never");
  const label = "Verify all tables on a schedule";
  // The API takes any interval.
  const options =
    seconds === null || value in SCHEDULES ? SCHEDULES : { ...SCHEDULES, [value]: `Every ${formatSeconds(seconds)}` };
  return (
    <div className="space-y-1.5">
      <p className="font-medium">
        <LabelText label={label} setting="verify_every_seconds" />
      </p>
      <Segmented<string>
        label={label}
        value={value}
        options={options}
        onChange={(chosen) => {
          onChange(chosen === "never" ? null : Number(chosen));
        }}
      />
      <p className="text-[13px] text-muted">A verification reads every row on both sides.</p>
    </div>
  );
}
