"use client";

import type { ReactNode } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { useAction } from "@/app/_client/queries";
import { AdminOnly } from "@/app/_client/viewer";
import { allowUpstreamWritesAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { Notice } from "@/app/_ui/notice";
import { RequestError } from "@/app/_ui/request-error";

export function ReadOnlyNotice({ source }: { source: LiveSource }): ReactNode {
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
