"use client";

import type { ReactNode } from "react";
import { useAction } from "@/app/_client/queries";
import { AdminOnly } from "@/app/_client/viewer";
import { cancelJobAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { RequestError } from "@/app/_ui/request-error";
import type { JobView } from "@/lib/domain/views/view";

export function CancelButton({ job }: { job: Pick<JobView, "id" | "cancel_requested"> }): ReactNode {
  const cancelling = useAction(() => cancelJobAction(job.id));
  return (
    <AdminOnly>
      <Button
        small
        busy={cancelling.isPending || job.cancel_requested}
        onClick={() => {
          cancelling.mutate();
        }}
      >
        {job.cancel_requested ? "Cancelling…" : "Cancel"}
      </Button>
      <RequestError error={cancelling.error} />
    </AdminOnly>
  );
}
