"use client";

import type { ReactNode } from "react";
import { useAction, useLive } from "@/app/_client/queries";
import { Button } from "@/app/_ui/button";
import { TextField } from "@/app/_ui/inputs";
import { errorAt, RequestError } from "@/app/_ui/request-error";
import { Section } from "@/app/_ui/section";
import { Loaded } from "@/app/_ui/states";
import type { AlertLimits } from "@/lib/domain/alerts";
import { MIB } from "@/lib/domain/limits";
import { updateAlertLimitsAction } from "./actions";

const FIELDS: { name: keyof AlertLimits; label: string; help: string; unit: number }[] = [
  { name: "lag_seconds", label: "Lag, in seconds", help: "Of a source or any of its tables.", unit: 1 },
  {
    name: "retained_wal_bytes",
    label: "Retained WAL, in MiB",
    help: "Or 80% of max_slot_wal_keep_size, if that is less.",
    unit: MIB,
  },
  { name: "held_seconds", label: "Table held, in seconds", help: "Locked or failing for this long.", unit: 1 },
  { name: "stalled_seconds", label: "Source stalled, in seconds", help: "Trying again for this long.", unit: 1 },
];

function limitsOf(form: FormData): Partial<AlertLimits> {
  return Object.fromEntries(
    FIELDS.map(({ name, unit }) => [name, form.get(name) === "" ? null : Number(form.get(name)) * unit]),
  );
}

export function LimitsSection({ canChange }: { canChange: boolean }): ReactNode {
  const query = useLive<AlertLimits>("/alerts/limits", 5000);
  const update = useAction(updateAlertLimitsAction);
  return (
    <Section
      title="Limits"
      description="An empty field turns that alert off. A failed source, and a difference that verify finds, always fire."
    >
      <Loaded query={query} loading="Loading the limits…">
        {(limits) => (
          <form
            className="space-y-4"
            onChange={update.reset}
            onSubmit={(event) => {
              event.preventDefault();
              update.mutate(limitsOf(new FormData(event.currentTarget)));
            }}
          >
            <div className="grid gap-4 sm:grid-cols-2">
              {FIELDS.map(({ name, unit, ...wording }) => (
                <TextField
                  key={`${name} ${String(limits[name])}`}
                  {...wording}
                  name={name}
                  type="number"
                  min={0}
                  step="any"
                  placeholder="Off"
                  error={errorAt(update.error, name, unit)}
                  readOnly={!canChange}
                  defaultValue={limits[name] === null ? "" : limits[name] / unit}
                />
              ))}
            </div>
            <RequestError error={update.error} fields={FIELDS.map(({ name }) => name)} />
            {canChange && (
              <div className="flex items-center gap-3">
                <Button type="submit" busy={update.isPending}>
                  Save limits
                </Button>
                <p role="status" className="text-good">
                  {update.isSuccess && "Saved."}
                </p>
              </div>
            )}
          </form>
        )}
      </Loaded>
    </Section>
  );
}
