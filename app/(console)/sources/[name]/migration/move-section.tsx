"use client";

import clsx from "clsx";
import { ArrowRight, Flag, Undo2, Unlink } from "lucide-react";
import Link from "next/link";
import type { ReactNode } from "react";
import { migrationPath, useLiveSource } from "@/app/_client/queries";
import { Badge } from "@/app/_ui/badge";
import { buttonClass } from "@/app/_ui/button";
import { labelOf } from "@/app/_ui/format";
import { Section } from "@/app/_ui/section";
import type { MoveSide, MoveView } from "@/lib/domain/views/move-view";
import { addressOf } from "../../../_sources/figures";
import { verdictOf } from "../../../_sources/health";
import { otherSide } from "../../../_sources/move";
import { VerdictLine } from "../../../_sources/verdict-line";
import { AskButton } from "../source-dialogs";

/** The same on every source of the move. `name` is the one whose page this is. */
export function MoveSection({ name, move }: { name: string; move: MoveView }): ReactNode {
  const { takes_writes, flow, sources } = move;
  return (
    <Section title="The move" actions={sources.length > 1 && <SourceLinks name={name} sources={sources} />}>
      <div className="space-y-4">
        <div className="grid items-center gap-2 sm:grid-cols-[1fr_auto_1fr] sm:gap-4">
          <Database move={move} side="old" />
          {flow ? (
            <ArrowRight
              aria-hidden
              className={clsx(
                "mx-auto size-6 text-accent",
                flow.from === "old" ? "max-sm:rotate-90" : "-rotate-90 sm:rotate-180",
              )}
            />
          ) : (
            <Unlink aria-hidden className="mx-auto size-6 text-muted" />
          )}
          <Database move={move} side="new" />
        </div>
        <div className="space-y-1 wrap-anywhere">
          <p role="status">
            <span className="font-medium">
              {takes_writes ? `The ${takes_writes} database takes writes.` : "Writes are paused for a cutover."}
            </span>{" "}
            {flow
              ? `Rows flow from the ${flow.from} database to the ${otherSide(flow.from)}, through ${flow.source}.`
              : "No rows flow between the two."}
          </p>
          {flow && <FlowVerdict name={flow.source} />}
        </div>
        <NextSteps move={move} />
      </div>
    </Section>
  );
}

function SourceLinks({ name, sources }: { name: string; sources: string[] }): ReactNode {
  return (
    <nav aria-label="Sources of this move" className="flex flex-wrap items-center gap-x-3 text-[13px] wrap-anywhere">
      <span className="text-muted">Its sources:</span>
      {sources.map((source) => (
        <Link
          key={source}
          href={migrationPath(source)}
          prefetch={false}
          aria-current={source === name ? "page" : undefined}
          className="py-1 font-medium not-aria-[current=page]:text-accent not-aria-[current=page]:underline"
        >
          {source}
        </Link>
      ))}
    </nav>
  );
}

function Database({ move, side }: { move: MoveView; side: MoveSide }): ReactNode {
  const takesWrites = move.takes_writes === side;
  return (
    <div className={clsx("min-w-0 rounded-lg border p-3", takesWrites && "border-good/50")}>
      <p className="flex min-h-6 flex-wrap items-center justify-between gap-x-3 font-medium">
        {labelOf(side)} database
        {takesWrites && <Badge tone="good">Takes writes</Badge>}
      </p>
      <p className="text-[13px] wrap-anywhere text-muted">{addressOf(move[side])}</p>
    </div>
  );
}

/** A way back that has stalled must show on the page of the source before it, too. */
function FlowVerdict({ name }: { name: string }): ReactNode {
  const { data: source } = useLiveSource(name);
  return <p className="min-h-5 text-[13px] leading-5">{source && <VerdictLine verdict={verdictOf(source)} />}</p>;
}

function NextSteps({ move }: { move: MoveView }): ReactNode {
  const { takes_writes, next_step, next_source, may_finish } = move;
  const toCutover = (variant: "primary" | "secondary", content: ReactNode): ReactNode => (
    <Link href={`${migrationPath(next_source)}#cutover`} prefetch={false} className={buttonClass(variant)}>
      {content}
    </Link>
  );
  const finish = (variant: "primary" | "secondary"): ReactNode => (
    <AskButton variant={variant} icon={Flag} question={{ kind: "finish" }}>
      Finish…
    </AskButton>
  );

  if (takes_writes === null || (next_step !== "cut_over" && !may_finish))
    return (
      <Step title={`The cutover of ${next_source} has not ended`} action={toCutover("secondary", "Show the checklist")}>
        Its checklist says how far it has come.
      </Step>
    );
  if (next_step === "cut_over")
    return (
      <>
        <Step title="Next: cut over" action={toCutover("primary", "Open the cutover")}>
          The cutover of {next_source} makes the new database the one that takes writes. Rehearse it first.
        </Step>
        {may_finish && (
          <Step title="Or stay on the old database" action={finish("secondary")}>
            Finishing now gives the move up, and removes what Tidemark made.
          </Step>
        )}
      </>
    );
  return (
    <>
      <Step title="Next: finish" action={finish("primary")}>
        Once you are content with the {takes_writes} database, remove what Tidemark made on both sides.
      </Step>
      {next_step === "go_back" && (
        <Step
          title="Only if the move went wrong: go back"
          action={toCutover(
            "secondary",
            <>
              <Undo2 aria-hidden className="size-4" />
              Open the way back
            </>,
          )}
        >
          The cutover of {next_source} makes the old database take writes again, with every commit of the new one.
        </Step>
      )}
    </>
  );
}

function Step({ title, action, children }: { title: string; action: ReactNode; children: ReactNode }): ReactNode {
  return (
    <div className="flex flex-wrap items-center justify-between gap-x-4 gap-y-2 border-t pt-3">
      <div className="min-w-0 wrap-anywhere">
        <h3 className="font-medium">{title}</h3>
        <p className="text-[13px] text-muted">{children}</p>
      </div>
      {action}
    </div>
  );
}
