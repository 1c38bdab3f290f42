"use client";

import type { ReactNode } from "react";
import { useAction } from "@/app/_client/queries";
import { cutOverSourceAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { Modal } from "@/app/_ui/dialog";
import { Notice } from "@/app/_ui/notice";
import { RequestError } from "@/app/_ui/request-error";
import type { CutoverRequest } from "@/lib/domain/jobs/cutover";
import { blockerTitle } from "./blocker-titles";
import { wayBackOptions } from "./way-back-choice";

interface CutoverDialogProps {
  name: string;
  goesBack: boolean;
  /** Replication has ended, and the job that ended it decided on the way back. */
  continues: boolean;
  effect: string;
  request: Partial<CutoverRequest>;
  onClose: () => void;
}

export function CutoverDialog({ name, goesBack, continues, effect, request, onClose }: CutoverDialogProps): ReactNode {
  const starting = useAction(() => cutOverSourceAction(name, request));
  const { accept = [], reverse } = request;
  const afterwards = wayBackOptions(goesBack)[reverse ? "keep" : "none"];
  const ending = goesBack
    ? "the old database gets its triggers and foreign keys back, and takes writes again"
    : "the destination gets its triggers and foreign keys";
  return (
    <Modal
      alert
      title={goesBack ? "Go back to the old database?" : `Cut ${name} over?`}
      description={
        continues
          ? `It goes on from where it stopped: ${ending}.`
          : `${effect} Once the last rows are in, ${name} stops replicating for good, and ${ending}.`
      }
      onClose={onClose}
      actions={
        <Button
          variant="danger"
          busy={starting.isPending}
          onClick={() => {
            starting.mutate(undefined, { onSuccess: onClose });
          }}
        >
          {goesBack ? "Go back" : "Cut over"}
        </Button>
      }
    >
      {!continues && (
        <Notice level={reverse ? "info" : "warning"} title={afterwards.title}>
          {afterwards.effect}
        </Notice>
      )}
      {accept.length > 0 && (
        <Notice
          level="warning"
          title={`You accept that the destination differs in: ${accept.map(blockerTitle).join("; ")}.`}
        />
      )}
      <RequestError error={starting.error} />
    </Modal>
  );
}
