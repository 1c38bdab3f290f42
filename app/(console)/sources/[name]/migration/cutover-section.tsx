"use client";

import { ArrowRightLeft } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { useAction } from "@/app/_client/queries";
import { AdminOnly, useIsAdmin } from "@/app/_client/viewer";
import { allowUpstreamWritesAction, cutOverSourceAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { Modal } from "@/app/_ui/dialog";
import { Choices, type Explained } from "@/app/_ui/inputs";
import { Notice, RequestError } from "@/app/_ui/notice";
import { Section } from "@/app/_ui/section";
import type { CutoverRequest } from "@/lib/domain/jobs/cutover";
import { blockersOf, codesOf } from "@/lib/domain/jobs/not-carried";
import type { MigrationView } from "@/lib/domain/views/view";
import { CancelButton } from "../_jobs/cancel-button";
import { AcceptChoices } from "./accept-choices";
import { CutoverReport } from "./cutover-report";

type Way = "stop_writers" | "stopped" | "upstream_lost";

const WAYS: Record<Way, Explained> = {
  stop_writers: {
    title: "Stop the writers for me",
    effect: "Makes the upstream read-only and ends its sessions. You can undo that.",
  },
  stopped: { title: "I stop them myself", effect: "The cutover is refused while writes go on." },
  upstream_lost: {
    title: "The upstream is lost",
    effect: "Goes on from what the destination has. Its last commits may be missing.",
  },
};

export function CutoverSection({ source, migration }: { source: LiveSource; migration: MigrationView }): ReactNode {
  const { cutover: job } = migration;
  const [way, setWay] = useState<Way>("stop_writers");
  const [isConfirming, setIsConfirming] = useState(false);
  const [accepted, setAccepted] = useState<ReadonlySet<string>>(new Set());
  const blocking = codesOf(blockersOf(job?.result?.not_carried ?? [], []));
  const accept = blocking.filter((code) => accepted.has(code));
  const request = { stop_writers: way === "stop_writers", upstream_lost: way === "upstream_lost", accept };
  const rehearsing = useAction(() => cutOverSourceAction(source.name, { ...request, rehearse: true }));
  const isRunning = job?.status === "running";
  const mayStart = useIsAdmin() && !isRunning && source.status !== "cut_over";
  return (
    <Section
      title="Cutover"
      description="Ends replication and makes the destination ready for your application."
      actions={
        mayStart ? (
          <>
            <Button
              busy={rehearsing.isPending}
              onClick={() => {
                rehearsing.mutate();
              }}
            >
              Rehearse
            </Button>
            <Button
              variant="primary"
              icon={ArrowRightLeft}
              onClick={() => {
                setIsConfirming(true);
              }}
            >
              Cut over…
            </Button>
          </>
        ) : (
          isRunning && source.status !== "cut_over" && <CancelButton job={job} />
        )
      }
    >
      <div className="space-y-4">
        {mayStart && <Choices label="The upstream’s writers" value={way} options={WAYS} onChange={setWay} />}
        {mayStart && <AcceptChoices codes={blocking} accepted={accepted} onChange={setAccepted} />}
        <RequestError error={rehearsing.error} />
        {job ? <CutoverReport job={job} /> : !mayStart && <p className="text-muted">None has been rehearsed or run.</p>}
        {migration.writers_stopped && !isRunning && <ReadOnlyNotice source={source} />}
      </div>
      {isConfirming && (
        <CutoverDialog
          name={source.name}
          effect={WAYS[way].effect}
          request={request}
          onClose={() => {
            setIsConfirming(false);
          }}
        />
      )}
    </Section>
  );
}

function CutoverDialog({
  name,
  effect,
  request,
  onClose,
}: {
  name: string;
  effect: string;
  request: Omit<CutoverRequest, "rehearse">;
  onClose: () => void;
}): ReactNode {
  const starting = useAction(() => cutOverSourceAction(name, request));
  return (
    <Modal
      alert
      title={`Cut ${name} over?`}
      description={`${effect} Once the last rows are in, replication ends for good, and the destination gets its triggers and foreign keys.`}
      onClose={onClose}
      actions={
        <Button
          variant="danger"
          busy={starting.isPending}
          onClick={() => {
            starting.mutate(undefined, { onSuccess: onClose });
          }}
        >
          Cut over
        </Button>
      }
    >
      {request.accept.length > 0 && (
        <Notice level="warning" title={`You accept that the destination differs in: ${request.accept.join(", ")}.`} />
      )}
      <RequestError error={starting.error} />
    </Modal>
  );
}

function ReadOnlyNotice({ source }: { source: LiveSource }): ReactNode {
  const allowing = useAction(() => allowUpstreamWritesAction(source.name));
  return (
    <Notice level="info" title="Tidemark has made the upstream read-only.">
      <p>
        Allowing writes again ends its sessions once more, so that they lose the setting.
        {source.status === "cut_over" && " Those writes will not reach the destination."}
      </p>
      <AdminOnly>
        <Button
          small
          className="text-ink"
          busy={allowing.isPending}
          onClick={() => {
            allowing.mutate();
          }}
        >
          Allow writes again
        </Button>
      </AdminOnly>
      <RequestError error={allowing.error} />
    </Notice>
  );
}
