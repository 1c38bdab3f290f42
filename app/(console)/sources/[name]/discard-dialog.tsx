"use client";

import type { ReactNode } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { useAction } from "@/app/_client/queries";
import { discardSavedRowsAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { Modal } from "@/app/_ui/dialog";
import { nameSome } from "@/app/_ui/format";
import { RequestError } from "@/app/_ui/request-error";
import { formatSavedSize, type SavedRows } from "@/lib/domain/source/saved-rows";

interface DiscardDialogProps {
  source: LiveSource;
  saved: SavedRows[];
  onClose: () => void;
}

export function DiscardDialog({ source, saved, onClose }: DiscardDialogProps): ReactNode {
  const names = saved.map(({ name }) => name);
  const discarding = useAction(() => discardSavedRowsAction(source.name, names));
  return (
    <Modal
      alert
      title={`Discard ${formatSavedSize(saved)} of saved rows?`}
      description={`This drops ${nameSome(names)} in the destination. It may be the last copy of these rows.`}
      onClose={onClose}
      actions={
        <Button
          variant="danger"
          busy={discarding.isPending}
          onClick={() => {
            discarding.mutate(undefined, { onSuccess: onClose });
          }}
        >
          Discard
        </Button>
      }
    >
      <RequestError error={discarding.error} />
    </Modal>
  );
}
