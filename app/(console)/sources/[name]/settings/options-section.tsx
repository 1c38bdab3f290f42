"use client";

import { type ReactNode } from "react";
import { useDraft } from "@/app/_client/drafts";
import type { LiveSource } from "@/app/_client/live-source";
import { useAction } from "@/app/_client/queries";
import { updateSourceAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { TextField } from "@/app/_ui/inputs";
import { errorAt, RequestError } from "@/app/_ui/request-error";
import { Section } from "@/app/_ui/section";
import { MIB } from "@/lib/domain/limits";
import type { DefinitionInput } from "@/lib/domain/source/definition";
import { type Behaviour, BehaviourFields } from "../../../_sources/behaviour-fields";

interface LimitField {
  label: string;
  help: string;
  unit: number;
  max?: number;
  /** Left empty, it is null. */
  isOptional?: boolean;
}

const LIMITS = {
  copy_connections: { label: "Copy connections", help: "How many COPY pipes run at a time.", unit: 1, max: 64 },
  copy_bytes_per_second_max: {
    label: "Copy speed, at most (MiB/s)",
    help: "What copies may read upstream. Empty for no limit.",
    unit: MIB,
    isOptional: true,
  },
  snapshot_seconds_max: {
    label: "Hold a snapshot, at most (seconds)",
    help: "A copy then takes a new one, so that vacuum moves on.",
    unit: 1,
  },
  parallel_copy_bytes_min: {
    label: "Split tables from (MiB)",
    help: "A table of this size is copied in parts.",
    unit: MIB,
  },
  parked_bytes_max: {
    label: "Parked changes, at most (MiB)",
    help: "What held tables may keep in the destination.",
    unit: MIB,
  },
} satisfies Record<string, LimitField>;

type Limit = keyof typeof LIMITS;

/** Sends only what was touched, so that it undoes no change that somebody else has made meanwhile. */
export function OptionsSection({ source, mayChange }: { source: LiveSource; mayChange: boolean }): ReactNode {
  const { definition } = source;
  const [chosen, setChosen] = useDraft<Partial<Behaviour>>(`${source.id}/options`, {});
  const [typed, setTyped] = useDraft<Partial<Record<Limit, string>>>(`${source.id}/limits`, {});
  const numbers = Object.entries(typed).map(([limit, text]): [string, number | null] => [
    limit,
    text === "" ? null : Math.round(Number(text) * LIMITS[limit as Limit].unit),
  ]);
  const changes = [...Object.entries(chosen), ...numbers].filter(
    ([field, value]) => definition[field as keyof typeof definition] !== value,
  );
  const patch: Partial<DefinitionInput> = Object.fromEntries(changes);
  const saving = useAction((sent: typeof patch) => updateSourceAction(source.name, sent));

  // An error is about the values that were sent.
  const error = JSON.stringify(saving.variables) === JSON.stringify(patch) ? saving.error : null;

  function discard(): void {
    setChosen({});
    setTyped({});
  }

  return (
    <Section title="Options">
      <form
        className="space-y-5"
        onSubmit={(event) => {
          event.preventDefault();
          saving.mutate(patch, { onSuccess: discard });
        }}
      >
        <fieldset disabled={!mayChange} className="min-w-0 space-y-5">
          <BehaviourFields
            value={{ ...definition, ...chosen }}
            hasPrimary={definition.primary !== null}
            onChange={(more) => {
              setChosen({ ...chosen, ...more });
            }}
          />
          <div className="grid gap-4 sm:grid-cols-3">
            {(Object.keys(LIMITS) as Limit[]).map((limit) => {
              const { label, help, unit, max, isOptional }: LimitField = LIMITS[limit];
              const stored = definition[limit];
              return (
                <TextField
                  key={limit}
                  required={!isOptional}
                  type="number"
                  step={unit === 1 ? 1 : "any"}
                  min={unit === 1 ? 1 : 0}
                  max={max}
                  label={label}
                  help={help}
                  error={errorAt(error, limit, unit)}
                  value={typed[limit] ?? (stored === null ? "" : stored / unit)}
                  onChange={({ target }) => {
                    setTyped({ ...typed, [limit]: target.value });
                  }}
                />
              );
            })}
          </div>
        </fieldset>
        <RequestError error={error} fields={Object.keys(LIMITS)} />
        {mayChange && (
          <div className="sticky bottom-0 -mb-4 flex items-center justify-end gap-2 border-t bg-surface py-3">
            <p role="status" className="mr-auto text-[13px] text-muted">
              {changes.length > 0 ? "Not saved yet." : saving.isSuccess && "Saved."}
            </p>
            <Button disabled={changes.length === 0} onClick={discard}>
              Discard
            </Button>
            <Button variant="primary" type="submit" disabled={changes.length === 0} busy={saving.isPending}>
              Save options
            </Button>
          </div>
        )}
      </form>
    </Section>
  );
}
