"use client";

import { type ReactNode, useState } from "react";
import { TextField } from "@/app/_ui/inputs";
import { Section } from "@/app/_ui/section";
import { type DefinitionInput, sourceNameSchema } from "@/lib/domain/definition";
import { ConnectionField, useConnectionInput } from "./connection-field";
import { DEFAULT_OPTIONS, OptionsStep } from "./options-step";
import { ReviewStep } from "./review-step";
import { ALL_TABLES, selectionOf, type TablePick, TablesStep } from "./tables-step";

interface Demo {
  upstream_url: string;
  standby_url: string;
  destination_url: string;
}

export function SourceForm({ demo }: { demo: Demo | null }): ReactNode {
  const upstream = useConnectionInput();
  const primary = useConnectionInput();
  const destination = useConnectionInput();
  const [typedName, setTypedName] = useState<string>();
  const [options, setOptions] = useState(DEFAULT_OPTIONS);
  const [picked, setPicked] = useState<{ database?: string; pick: TablePick }>({ pick: ALL_TABLES });

  // Ticks that were made in another database would be sent without being on show.
  const database =
    upstream.server && JSON.stringify([upstream.server.host, upstream.server.port, upstream.server.database]);
  const pick = picked.database === database ? picked.pick : { ...ALL_TABLES, mode: picked.pick.mode };
  const tables = selectionOf(pick);
  const name = typedName ?? suggestName(destination.server?.database ?? "");
  const nameError = sourceNameSchema.safeParse(name.trim()).error?.issues[0]?.message;
  const isStandby = upstream.server?.is_physical_replica === true;

  function review(): ReactNode {
    if (!upstream.server || !destination.server) return <Waiting>Connect to both databases first.</Waiting>;
    if (isStandby && primary.text.trim() && !primary.server)
      return <Waiting>Connect to the primary, or leave it out.</Waiting>;
    if (tables === null) return <Waiting>Choose what to replicate first.</Waiting>;
    if (nameError) return <Waiting>Give the source a valid name first.</Waiting>;
    const definition: DefinitionInput = {
      ...options,
      name: name.trim(),
      upstream_url: upstream.url,
      destination_url: destination.url,
      primary_url: isStandby && primary.url ? primary.url : null,
      tables,
    };
    return <ReviewStep key={JSON.stringify(definition)} definition={definition} />;
  }

  return (
    <>
      <Step number={1} title="Connect">
        <ConnectionField
          label="Upstream"
          help="The database to copy from. Its role needs REPLICATION, but need not be a superuser."
          input={upstream}
          offers={demo && { "Use the demo’s upstream": demo.upstream_url, "Use the demo’s standby": demo.standby_url }}
        />
        {isStandby && (
          <ConnectionField
            label="Primary of the standby"
            help="A standby is read-only, so Tidemark makes its publications on the primary. Without this, name your own publication below."
            input={primary}
            offers={demo && { "Use the demo’s primary": demo.upstream_url }}
          />
        )}
        <ConnectionField
          label="Destination"
          help="The database to copy to. Tidemark creates the tables that are missing."
          input={destination}
          offers={demo && { "Use the demo’s spare database": demo.destination_url }}
        />
      </Step>
      <Step number={2} title="Choose tables">
        {upstream.server ? (
          <TablesStep
            upstreamUrl={upstream.url}
            pick={pick}
            onChange={(pick) => {
              setPicked({ database, pick });
            }}
          />
        ) : (
          <Waiting>Connect to the upstream to see its tables.</Waiting>
        )}
      </Step>
      <Step number={3} title="Name and options">
        <TextField
          label="Name"
          help="Lower-case letters, digits, - and _."
          error={typedName === undefined ? undefined : nameError}
          value={name}
          onChange={({ target }) => {
            setTypedName(target.value);
          }}
        />
        <OptionsStep options={options} onChange={setOptions} />
      </Step>
      <Step number={4} title="Preflight">
        {review()}
      </Step>
    </>
  );
}

function suggestName(database: string): string {
  return database.toLowerCase().replaceAll(/[^a-z0-9_]+/g, "-");
}

function Step({ number, title, children }: { number: number; title: string; children: ReactNode }): ReactNode {
  return (
    <Section
      title={
        <span className="flex items-center gap-2.5">
          <span aria-hidden className="grid size-6 place-items-center rounded-full bg-accent/10 text-xs text-accent">
            {number}
          </span>
          {title}
        </span>
      }
    >
      <div className="space-y-5">{children}</div>
    </Section>
  );
}

function Waiting({ children }: { children: ReactNode }): ReactNode {
  return <p className="text-muted">{children}</p>;
}
