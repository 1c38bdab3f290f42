"use client";

import type { ReactNode } from "react";
import { useAction } from "@/app/_client/queries";
import { removeTablesAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { Modal } from "@/app/_ui/dialog";
import { countOf, nameSome } from "@/app/_ui/format";
import { RequestError } from "@/app/_ui/request-error";

interface RemoveTablesDialogProps {
  source: { name: string };
  tables: string[];
  onClose: () => void;
}

export function RemoveTablesDialog({ source, tables, onClose }: RemoveTablesDialogProps): ReactNode {
  const removal = useAction(() => removeTablesAction(source.name, tables));
  return (
    <Modal
      alert
      title={`Remove ${nameSome(tables)}?`}
      description="A removed table gets no more changes, and any that are parked for it are dropped. Its rows stay in the destination. To make it current again later, add it and choose Merge."
      onClose={onClose}
      actions={
        <Button
          variant="danger"
          busy={removal.isPending}
          onClick={() => {
            removal.mutate(undefined, { onSuccess: onClose });
          }}
        >
          Remove {countOf(tables.length, "table")}
        </Button>
      }
    >
      <RequestError error={removal.error} />
    </Modal>
  );
}
