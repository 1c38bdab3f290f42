"use client";

import type { ReactNode } from "react";
import { formatBytes, formatSeconds } from "@/app/_ui/format";
import { Choices, type Explained, LabelText, Segmented } from "@/app/_ui/inputs";
import type { Definition } from "@/lib/domain/source/definition";
import { GIB } from "@/lib/domain/limits";
import { EXISTING_ROWS_LABEL, EXISTING_ROWS_OPTIONS } from "./table-choices";

/** The options that both the form and a source's settings offer. */
export type Behaviour = Pick<
  Definition,
  | "existing_rows"
  | "keyless_tables"
  | "default_privileges"
  | "allow_locale_change"
  | "destination_writes"
  | "wal_bytes_max"
  | "on_table_trouble"
  | "schema_changes"
  | "sequences"
  | "horizon_guard"
  | "verify_every_seconds"
>;

export const DEFAULT_BEHAVIOUR: Behaviour = {
  existing_rows: "refuse",
  keyless_tables: "full_identity",
  default_privileges: "revoke",
  allow_locale_change: false,
  destination_writes: "allowed",
  wal_bytes_max: "auto",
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

type WalBytesMax = Behaviour["wal_bytes_max"];

/** By the limit in bytes. */
const WAL_LIMITS = {
  auto: "Automatic",
  [5 * GIB]: "5 GiB",
  [50 * GIB]: "50 GiB",
  [500 * GIB]: "500 GiB",
  none: "No limit",
};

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
        label="Tables with no key, unless you name a publication"
        setting="keyless_tables"
        value={value.keyless_tables}
        options={{
          full_identity: {
            title: "Replicate all changes",
            effect: "They get REPLICA IDENTITY FULL upstream, for as long as needed.",
          },
          append_only: { title: "Inserts only", effect: "They are not altered, and miss updates and deletes." },
        }}
        onChange={set("keyless_tables")}
      />
      <Choices
        label="The destination’s default privileges"
        setting="default_privileges"
        value={value.default_privileges}
        options={{
          revoke: { title: "Take them off", effect: "New tables are closed to other roles until you grant them." },
          keep: { title: "Let them apply", effect: "Those roles can use new tables, with no row security." },
        }}
        onChange={set("default_privileges")}
      />
      <Choices
        label="If the destination has another locale"
        setting="allow_locale_change"
        value={value.allow_locale_change ? "allow" : "refuse"}
        options={{
          refuse: { title: "Require the same", effect: "Text sorts and changes case as it does upstream." },
          allow: { title: "Allow another", effect: "Order, unique indexes and generated values may differ." },
        }}
        onChange={(choice) => {
          onChange({ allow_locale_change: choice === "allow" });
        }}
      />
      <Choices
        label="Others’ writes to the destination"
        setting="destination_writes"
        value={value.destination_writes}
        options={{
          allowed: { title: "Allow them", effect: "The destination’s database stays as it is." },
          refused: { title: "Refuse them", effect: "All of it is read-only until cutover. Its sessions are ended." },
        }}
        onChange={set("destination_writes")}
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
      <WalLimit limit={value.wal_bytes_max} onChange={set("wal_bytes_max")} />
      <Schedule seconds={value.verify_every_seconds} onChange={set("verify_every_seconds")} />
    </>
  );
}

function WalLimit({ limit, onChange }: { limit: WalBytesMax; onChange: (limit: WalBytesMax) => void }): ReactNode {
  return (
    <Presets
      label="WAL that a stopped source may keep upstream"
      setting="wal_bytes_max"
      help="Past it the source gives up its slot, and has to copy again. Automatic is 10 GiB, or the size of its tables if larger."
      value={String(limit ?? "none")}
      presets={WAL_LIMITS}
      describe={(bytes) => formatBytes(Number(bytes))}
      onChange={(chosen) => {
        onChange(chosen === "none" ? null : chosen === "auto" ? chosen : Number(chosen));
      }}
    />
  );
}

function Schedule({
  seconds,
  onChange,
}: {
  seconds: number | null;
  onChange: (seconds: number | null) => void;
}): ReactNode {
  return (
    <Presets
      label="Verify all tables on a schedule"
      setting="verify_every_seconds"
      help="A verification reads every row on both sides."
      value={String(seconds ?? "never")}
      presets={SCHEDULES}
      describe={(interval) => `Every ${formatSeconds(Number(interval))}`}
      onChange={(chosen) => {
        onChange(chosen === "never" ? null : Number(chosen));
      }}
    />
  );
}

interface PresetsProps {
  label: string;
  setting: string;
  help: string;
  value: string;
  presets: Record<string, string>;
  /** For a value that was set through the API, which takes any. */
  describe: (value: string) => string;
  onChange: (value: string) => void;
}

function Presets({ label, setting, help, value, presets, describe, onChange }: PresetsProps): ReactNode {
  return (
    <div className="space-y-1.5">
      <p className="font-medium">
        <LabelText label={label} setting={setting} />
      </p>
      <Segmented<string>
        label={label}
        value={value}
        options={value in presets ? presets : { ...presets, [value]: describe(value) }}
        onChange={onChange}
      />
      <p className="text-[13px] text-muted">{help}</p>
    </div>
  );
}
