"use client";

import { type ReactNode, useRef, useState } from "react";
import { useDiscardDraft, useDraft, useUnloadWarning } from "@/app/_client/drafts";
import { useLookup } from "@/app/_client/queries";
import { Button } from "@/app/_ui/button";
import { TextField } from "@/app/_ui/inputs";
import { Section } from "@/app/_ui/section";
import type { DefinitionInput } from "@/lib/domain/source/definition";
import type { DemoDatabases } from "@/lib/domain/demo";
import { SOURCE_NAME_ADVICE, SOURCE_NAME_PATTERN } from "@/lib/domain/source/source-name";
import type { TableListView } from "@/lib/domain/views/view";
import { applyEdits, hasFaults, NO_EDITS, NO_RULES } from "../_rules/rule-edits";
import { RulesEditor } from "../_rules/rules-editor";
import { BehaviourFields, DEFAULT_BEHAVIOUR } from "../_sources/behaviour-fields";
import { ConnectionField } from "../_sources/connection-field";
import { useConnection } from "../_sources/connection-input";
import { ReviewStep } from "./review-step";
import { Stepper } from "./stepper";
import { ALL_TABLES, selectionOf, type TablePick, TablesStep, withChosen } from "./tables-step";
import { useStep } from "./use-step";

const STEPS = ["Connect", "Choose tables", "Options", "Review"] as const;

/** PostgreSQL's limit for a name. */
const PUBLICATION_CHARS_MAX = 63;

export function SourceForm({ demo }: { demo: DemoDatabases | null }): ReactNode {
  const discardDraft = useDiscardDraft("new");
  const [attempt, setAttempt] = useState(0);
  function startOver(): void {
    discardDraft();
    history.replaceState(null, "", location.pathname);
    setAttempt(attempt + 1);
  }
  return <Steps key={attempt} demo={demo} onCreated={discardDraft} onStartOver={startOver} />;
}

interface StepsProps {
  demo: DemoDatabases | null;
  onCreated: () => void;
  onStartOver: () => void;
}

function Steps({ demo, onCreated, onStartOver }: StepsProps): ReactNode {
  const upstream = useConnection("new/upstream");
  const primary = useConnection("new/primary");
  const destination = useConnection("new/destination");
  const [askedStep, askStep] = useStep("new/step");
  const [typedName, setTypedName] = useDraft<string | undefined>("new/name", undefined);
  const [publication, setPublication] = useDraft("new/publication", "");
  const [behaviour, setBehaviour] = useDraft("new/behaviour", DEFAULT_BEHAVIOUR);
  const [picked, setPicked] = useDraft<{ database?: string; pick: TablePick }>("new/tables", { pick: ALL_TABLES });
  // Unlike ticks, they outlast a change of the database: all are on show, and a mask must not vanish unseen.
  const [ruleEdits, setRuleEdits] = useDraft("new/rules", NO_EDITS);
  const top = useRef<HTMLDivElement>(null);

  // Ticks that were made in another database would be sent without being on show.
  const database =
    upstream.server && JSON.stringify([upstream.server.host, upstream.server.port, upstream.server.database]);
  const pick = picked.database === database ? picked.pick : { ...ALL_TABLES, mode: picked.pick.mode };
  const tables = selectionOf(pick);
  const name = typedName ?? suggestName(destination.server?.database ?? "");
  const nameError = SOURCE_NAME_PATTERN.test(name.trim()) ? undefined : SOURCE_NAME_ADVICE;
  const isStandby = upstream.server?.is_physical_replica === true;
  const hasPrimary = isStandby && !primary.isBlank;
  const rules = applyEdits(NO_RULES, ruleEdits);
  const publicationError =
    publication.trim().length > PUBLICATION_CHARS_MAX
      ? `Use at most ${String(PUBLICATION_CHARS_MAX)} characters.`
      : undefined;
  const hasWork = !upstream.isBlank || !destination.isBlank;
  useUnloadWarning(hasWork);

  /** By step, what it still needs. */
  const needs = [
    !upstream.server || !destination.server
      ? "Connect to both databases."
      : hasPrimary && !primary.server && "Connect to the primary, or leave it out.",
    tables === null ? "Choose what to replicate." : hasFaults(rules) && "Correct the marked pattern or schema.",
    nameError ? "Give the source a valid name." : publicationError && "Correct the publication’s name.",
  ];
  const reachable = needs.some(Boolean) ? needs.findIndex(Boolean) : STEPS.length - 1;
  const step = Math.min(askedStep, reachable);
  const listing = useLookup<TableListView>(step === 1 ? "/connections/tables" : null, { url: upstream.value });

  function goTo(next: number): void {
    askStep(next);
    top.current?.focus();
  }

  const back = step > 0 && (
    <Button
      onClick={() => {
        goTo(step - 1);
      }}
    >
      Back
    </Button>
  );

  function review(): ReactNode {
    if (!upstream.value || !destination.value || !upstream.server || !destination.server || !tables) return back;
    const definition: DefinitionInput = {
      ...behaviour,
      ...rules,
      name: name.trim(),
      upstream_url: upstream.value,
      destination_url: destination.value,
      primary_url: hasPrimary ? primary.value : null,
      horizon_guard: hasPrimary ? behaviour.horizon_guard : null,
      publication: publication.trim() || null,
      tables,
    };
    const servers = {
      upstream: upstream.server,
      destination: destination.server,
      primary: hasPrimary ? primary.server : undefined,
    };
    return (
      <ReviewStep
        definition={definition}
        servers={servers}
        back={back}
        onCreated={onCreated}
        onExclude={(patterns) => {
          setRuleEdits({ ...ruleEdits, exclude: [...rules.exclude, ...patterns].join("\n") });
        }}
      />
    );
  }

  return (
    <div ref={top} tabIndex={-1} className="scroll-mt-40 space-y-4 outline-none">
      <Stepper titles={STEPS} current={step} reachable={reachable} onChange={goTo} />
      {step === 0 && (
        <Section title="Connect">
          <div className="divide-y *:py-5 *:first:pt-1 *:last:pb-0">
            <ConnectionField
              label="Upstream"
              help="The database to copy from. Its role needs REPLICATION, but need not be a superuser."
              connection={upstream}
              offers={demo && { "Use the demo’s upstream": demo.upstream, "Use the demo’s standby": demo.standby }}
            />
            {isStandby && (
              <ConnectionField
                label="Primary of the standby"
                help="A standby is read-only, so Tidemark makes its publications on the primary. Without this, name your own publication under Options."
                connection={primary}
                offers={demo && { "Use the demo’s primary": demo.upstream }}
              />
            )}
            <ConnectionField
              label="Destination"
              help="The database to copy to. Tidemark creates the tables that are missing."
              connection={destination}
              offers={demo && { "Use the demo’s spare database": demo.spareDestination }}
            />
          </div>
        </Section>
      )}
      {step === 1 && upstream.value && (
        <>
          <Section title="Choose tables">
            <TablesStep
              query={listing}
              exclude={rules.exclude}
              pick={pick}
              onChange={(pick) => {
                setPicked({ database, pick });
              }}
            />
          </Section>
          <Section
            title="What arrives"
            description="Optional, for a reporting copy. With another schema or a rule for a table, the source cannot be cut over."
          >
            <RulesEditor
              stored={NO_RULES}
              edits={ruleEdits}
              tables={listing.data && withChosen(listing.data.tables, pick)}
              previewer={{
                path: "/connections/preview-rule",
                body: {
                  url: upstream.value,
                  primary_url: hasPrimary ? primary.value : null,
                  destination_schemas: hasFaults(rules) ? {} : rules.destination_schemas,
                },
              }}
              onChange={setRuleEdits}
            />
          </Section>
        </>
      )}
      {step === 2 && (
        <Section title="Options" description="All but the name and the publication can be changed later.">
          <div className="space-y-5">
            <TextField
              label="Name"
              help="Lower-case letters, digits, - and _."
              error={nameError}
              value={name}
              onChange={({ target }) => {
                setTypedName(target.value);
              }}
            />
            <BehaviourFields
              value={behaviour}
              hasPrimary={hasPrimary}
              onChange={(changes) => {
                setBehaviour({ ...behaviour, ...changes });
              }}
            />
            <TextField
              label="Your own publication (optional)"
              help="Used as it is, with its row filters and column lists. Without one, Tidemark makes its own."
              error={publicationError}
              value={publication}
              onChange={({ target }) => {
                setPublication(target.value);
              }}
            />
          </div>
        </Section>
      )}
      {step === STEPS.length - 1 ? (
        review()
      ) : (
        <div className="flex flex-wrap items-center gap-3">
          {back}
          {step === 0 && hasWork && (
            <Button variant="quiet" onClick={onStartOver}>
              Start over
            </Button>
          )}
          <p role="status" className="ml-auto text-[13px] text-muted">
            {needs[step]}
          </p>
          <Button
            variant="primary"
            disabled={Boolean(needs[step])}
            onClick={() => {
              goTo(step + 1);
            }}
          >
            Continue
          </Button>
        </div>
      )}
    </div>
  );
}

function suggestName(database: string): string {
  return database.toLowerCase().replaceAll(/[^a-z0-9_]+/g, "-");
}
