"use client";

import { ArrowRightLeft, Undo2 } from "lucide-react";
import { type ReactNode, useEffect, useState } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { migrationPath, sourcePath, useAction, useLookup } from "@/app/_client/queries";
import { useIsAdmin } from "@/app/_client/viewer";
import { cutOverSourceAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { Choices, TextField } from "@/app/_ui/inputs";
import { errorAt, RequestError } from "@/app/_ui/request-error";
import { Section } from "@/app/_ui/section";
import { blockersOf, codesOf } from "@/lib/domain/jobs/not-carried";
import { hasRules } from "@/lib/domain/source/rules";
import type { WayBackView } from "@/lib/domain/views/move-view";
import type { MigrationView } from "@/lib/domain/views/view";
import { destinationSideOf, isOvertaken } from "../../../_sources/move";
import { CancelButton } from "../_jobs/cancel-button";
import { circumstancesOf } from "../circumstances";
import { AcceptChoices } from "./accept-choices";
import { CutoverDialog } from "./cutover-dialog";
import { type CutoverForm, faultsOf, formAfter, requestOf, WAYS } from "./cutover-form";
import { CutoverReport } from "./cutover-report";
import { PoolerFields } from "./pooler-fields";
import { ReadOnlyNotice } from "./read-only-notice";
import { WayBackChoice } from "./way-back-choice";

const ID = "cutover";

export function CutoverSection({ source, migration }: { source: LiveSource; migration: MigrationView }): ReactNode {
  const { name } = source;
  const { cutover: job, move } = migration;
  const isAdmin = useIsAdmin();
  const destination = destinationSideOf(move, name, source.definition.destination);
  const goesBack = destination === "old";
  const isReplicating = move.flow?.source === name;
  const isUnfinished = move.next_source === name && move.next_step !== "finish";
  const isRunning = job?.status === "running";
  const mayStart = isAdmin && isUnfinished && !isRunning && !hasRules(source.definition);

  const formerName = isAdmin && isReplicating && !job ? move.sources.at(-2) : undefined;
  const former = useLookup<MigrationView>(formerName ? migrationPath(formerName) : null);
  const wayBack = useLookup<WayBackView>(isAdmin && isReplicating ? `${sourcePath(name)}/way-back` : null);
  const earlier = (job ?? former.data?.cutover)?.request;

  const [changes, setChanges] = useState<Partial<CutoverForm>>({});
  const [accepted, setAccepted] = useState<ReadonlySet<string>>(new Set());
  const [showsFaults, setShowsFaults] = useState(false);
  const [isConfirming, setIsConfirming] = useState(false);
  const form = { ...formAfter(earlier), ...changes };
  const faults = isReplicating ? faultsOf(form) : {};

  const blocking = codesOf(blockersOf(job?.result?.not_carried ?? [], ["no_way_back"]));
  const request = {
    ...(isReplicating
      ? requestOf(form, wayBack.data?.available === true)
      : { stop_writers: job?.request.stop_writers, upstream_lost: job?.request.upstream_lost }),
    accept: blocking.filter((code) => accepted.has(code)),
  };
  const rehearsing = useAction(
    () => cutOverSourceAction(name, { ...request, rehearse: true }),
    circumstancesOf(source, migration) + JSON.stringify(form),
  );
  const shownFaults = {
    pauseSeconds: errorAt(rehearsing.error, "pause_seconds_max"),
    poolerDatabase: errorAt(rehearsing.error, "pgbouncer.database"),
    ...(showsFaults && faults),
  };
  const hasUpstream = form.way !== "upstream_lost";
  // A quick press would otherwise go without the way back, or without the former leg's PgBouncer.
  const awaitsDefaults = hasUpstream && (wayBack.isLoading || former.isLoading);

  // It is drawn only after the browser has looked for the link's target.
  useEffect(() => {
    if (location.hash === `#${ID}`) document.getElementById(ID)?.scrollIntoView();
  }, []);

  function change(more: Partial<CutoverForm>): void {
    setChanges({ ...changes, ...more });
  }

  function ifComplete(go: () => void): void {
    const isComplete = Object.keys(faults).length === 0;
    setShowsFaults(!isComplete);
    if (isComplete) go();
  }

  return (
    <Section
      id={ID}
      title={goesBack ? "Going back" : "Cutover"}
      description={
        goesBack
          ? "The cutover of this reverse source makes the old database take writes again."
          : "Ends replication and makes the destination ready for your application."
      }
      actions={
        mayStart ? (
          <>
            {isReplicating && (
              <Button
                disabled={awaitsDefaults}
                busy={rehearsing.isPending}
                onClick={() => {
                  ifComplete(rehearsing.mutate);
                }}
              >
                Rehearse
              </Button>
            )}
            <Button
              variant={goesBack ? "secondary" : "primary"}
              icon={goesBack ? Undo2 : ArrowRightLeft}
              disabled={awaitsDefaults}
              onClick={() => {
                ifComplete(() => {
                  rehearsing.reset();
                  setIsConfirming(true);
                });
              }}
            >
              {goesBack ? "Go back…" : "Cut over…"}
            </Button>
          </>
        ) : (
          isRunning && isUnfinished && <CancelButton job={job} />
        )
      }
    >
      <div className="space-y-4">
        <RequestError error={rehearsing.error} fields={["pause_seconds_max", "pgbouncer.database"]} />
        {mayStart && isReplicating && (
          <>
            <Choices
              label={goesBack ? "The writers of its upstream, the new database" : "The upstream’s writers"}
              value={form.way}
              options={WAYS}
              onChange={(way) => {
                change({ way });
              }}
            />
            {form.way === "pgbouncer" && (
              <PoolerFields
                form={form}
                faults={shownFaults}
                earlier={earlier?.pgbouncer?.urls ?? []}
                onChange={change}
              />
            )}
            {hasUpstream && (
              <>
                <WayBackChoice
                  check={wayBack}
                  goesBack={goesBack}
                  isWanted={form.wantsWayBack}
                  onChange={(wantsWayBack) => {
                    change({ wantsWayBack });
                  }}
                />
                <TextField
                  label="Longest pause, in seconds"
                  inputMode="decimal"
                  className="block max-w-32"
                  placeholder={form.way === "pgbouncer" ? "30" : "No limit"}
                  help="A pause that has not reached the point of no return by then is given up, and the writers go on."
                  value={form.pauseSeconds}
                  error={shownFaults.pauseSeconds}
                  onChange={({ target }) => {
                    change({ pauseSeconds: target.value });
                  }}
                />
              </>
            )}
          </>
        )}
        {mayStart && <AcceptChoices codes={blocking} accepted={accepted} onChange={setAccepted} />}
        {job ? (
          <CutoverReport
            job={job}
            destination={destination}
            isOvertaken={isOvertaken(move, name, destination)}
            areWritersStopped={migration.writers_stopped}
            sources={move.sources}
          />
        ) : (
          !mayStart && <p className="text-muted">None has been rehearsed or run.</p>
        )}
        {migration.writers_stopped && !isRunning && move.next_source === name && <ReadOnlyNotice source={source} />}
      </div>
      {isConfirming && (
        <CutoverDialog
          name={name}
          goesBack={goesBack}
          continues={!isReplicating}
          effect={WAYS[form.way].effect}
          request={request}
          onClose={() => {
            setIsConfirming(false);
          }}
        />
      )}
    </Section>
  );
}
