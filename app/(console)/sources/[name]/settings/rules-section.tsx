"use client";

import clsx from "clsx";
import { useSearchParams } from "next/navigation";
import { type ReactNode, useEffect } from "react";
import { problemOf } from "@/app/_client/api";
import { useDraft } from "@/app/_client/drafts";
import type { LiveSource } from "@/app/_client/live-source";
import { sourcePath, useAction, useLookup } from "@/app/_client/queries";
import { updateSourceAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { Notice } from "@/app/_ui/notice";
import { RequestError } from "@/app/_ui/request-error";
import { Section } from "@/app/_ui/section";
import type { TableListView } from "@/lib/domain/views/view";
import { type Consequence, consequencesOf } from "../../../_rules/consequences";
import { applyEdits, hasFaults, NO_EDITS, patchOf } from "../../../_rules/rule-edits";
import { RulesEditor } from "../../../_rules/rules-editor";

const ID = "rules";

export function RulesSection({ source, mayChange }: { source: LiveSource; mayChange: boolean }): ReactNode {
  const { name, definition } = source;
  const sought = useSearchParams().get("rule") ?? undefined;
  const listing = useLookup<TableListView>(`${sourcePath(name)}/tables`);
  const [edits, setEdits] = useDraft(`${source.id}/rules`, NO_EDITS);
  const edited = applyEdits(definition, edits);
  const patch = patchOf(definition, edited);
  const isChanged = Object.keys(patch).length > 0;
  const isFaulty = hasFaults(edited);
  const saving = useAction(() => updateSourceAction(name, patch));

  // It is drawn only after the browser has looked for the link's target.
  useEffect(() => {
    if (location.hash === `#${ID}`) document.getElementById(ID)?.scrollIntoView();
  }, []);

  function save(): void {
    saving.mutate(undefined, {
      onSuccess: () => {
        // What was typed meanwhile stays.
        setEdits((latest) => (latest === edits ? NO_EDITS : latest));
        void listing.refetch();
      },
    });
  }

  return (
    <Section id={ID} title="What arrives" description="Leave tables out, rename them, filter rows and mask columns.">
      <div className="space-y-4">
        {listing.error && (
          <Notice
            level="info"
            title="The upstream’s tables cannot be listed now."
            actions={
              <Button small busy={listing.isFetching} onClick={() => void listing.refetch()}>
                Try again
              </Button>
            }
          >
            {problemOf(listing.error).message}
          </Notice>
        )}
        <RulesEditor
          stored={definition}
          edits={edits}
          tables={listing.data?.tables}
          previewer={mayChange ? { path: `${sourcePath(name)}/preview-rule` } : null}
          sought={sought}
          onChange={(next) => {
            if (!saving.isPending) saving.reset();
            setEdits(next);
          }}
        />
        {isChanged && !isFaulty && (
          <Outlook source={source} consequences={consequencesOf(definition, edited, listing.data?.tables)} />
        )}
        <RequestError error={saving.error} />
        {mayChange && (
          <div className="flex flex-wrap items-center justify-end gap-2 border-t pt-3">
            <p role="status" className="mr-auto text-[13px] text-muted">
              {isChanged ? "The rules are not saved yet." : saving.isSuccess && "The rules are saved."}
            </p>
            <Button
              disabled={!isChanged || saving.isPending}
              onClick={() => {
                saving.reset();
                setEdits(NO_EDITS);
              }}
            >
              Undo the edits
            </Button>
            <Button variant="primary" disabled={!isChanged || isFaulty} busy={saving.isPending} onClick={save}>
              Save rules
            </Button>
          </div>
        )}
      </div>
    </Section>
  );
}

function Outlook({ source, consequences }: { source: LiveSource; consequences: Consequence[] }): ReactNode {
  if (consequences.length === 0) return null;
  return (
    <Notice level={consequences.some(({ isGrave }) => isGrave) ? "warning" : "info"} title="When you save">
      <ul aria-label="When you save" className="list-disc space-y-1 pl-4">
        {consequences.map(({ text, isGrave }, at) => (
          <li key={at} className={clsx(isGrave && "font-medium text-ink")}>
            {text}
          </li>
        ))}
      </ul>
      {source.status !== "running" && <p>The destination changes once the source runs.</p>}
      {source.definition.schema_changes === "hold" && <p>Changes of the destination’s schema wait for approval.</p>}
    </Notice>
  );
}
