"use client";

import { ArrowRightLeft } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Button } from "@/app/_ui/button";
import { Modal } from "@/app/_ui/dialog";
import { Choices, type Explained } from "@/app/_ui/inputs";
import { Notice, RequestError } from "@/app/_ui/notice";
import { Section } from "@/app/_ui/section";
import type { MigrationView, SourceView } from "@/lib/domain/view";
import { CutoverReport } from "./cutover-report";
import { CancelButton, useRequest } from "./requests";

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

export function CutoverSection({ source, migration }: { source: SourceView; migration: MigrationView }): ReactNode {
  const { cutover: job } = migration;
  const [way, setWay] = useState<Way>("stop_writers");
  const [isConfirming, setIsConfirming] = useState(false);
  const rehearsing = useRequest(source.name, "cutover");
  const request = { stop_writers: way === "stop_writers", upstream_lost: way === "upstream_lost" };
  const isRunning = job?.status === "running";
  const mayStart = !isRunning && source.status !== "cut_over";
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
                rehearsing.mutate({ ...request, rehearse: true });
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
        <RequestError error={rehearsing.error} />
        {job && <CutoverReport job={job} />}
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
  request: object;
  onClose: () => void;
}): ReactNode {
  const starting = useRequest(name, "cutover");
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
            starting.mutate(request, { onSuccess: onClose });
          }}
        >
          Cut over
        </Button>
      }
    >
      <RequestError error={starting.error} />
    </Modal>
  );
}

function ReadOnlyNotice({ source }: { source: SourceView }): ReactNode {
  const allowing = useRequest(source.name, "cutover/allow-writes");
  return (
    <Notice level="info" title="Tidemark has made the upstream read-only.">
      <p>
        Allowing writes again ends its sessions once more, so that they lose the setting.
        {source.status === "cut_over" && " Those writes will not reach the destination."}
      </p>
      <Button
        small
        className="text-ink"
        busy={allowing.isPending}
        onClick={() => {
          allowing.mutate({});
        }}
      >
        Allow writes again
      </Button>
      <RequestError error={allowing.error} />
    </Notice>
  );
}
