"use client";

import type { ReactNode } from "react";
import { useAction, useLive } from "@/app/_client/queries";
import { AdminOnly } from "@/app/_client/viewer";
import { dismissLeftoverAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { Copyable } from "@/app/_ui/copyable";
import { formatMoment } from "@/app/_ui/format";
import { Notice } from "@/app/_ui/notice";
import { RequestError } from "@/app/_ui/request-error";
import type { LeftoverListView, LeftoverView } from "@/lib/domain/views/leftover-view";
import { describeSighting } from "@/lib/domain/views/leftover-wording";
import { addressOf } from "./figures";

const POLL_MS = 5000;

/** What deletions and recoveries have left on servers: of all sources, or of one. */
export function Leftovers({ source }: { source?: string }): ReactNode {
  const { data } = useLive<LeftoverListView>("/leftovers", POLL_MS);
  const shown = data?.leftovers.filter((one) => one.source === (source ?? one.source)) ?? [];
  if (shown.length === 0) return null;
  return (
    <ul aria-label="Left on servers" className="space-y-2">
      {shown.map((leftover) => (
        <li key={leftover.id}>
          <Leftover leftover={leftover} />
        </li>
      ))}
    </ul>
  );
}

function Leftover({ leftover }: { leftover: LeftoverView }): ReactNode {
  const { id, source, since, items, trace, sql } = leftover;
  const dismissal = useAction(() => dismissLeftoverAction(id));
  const what = trace
    ? `${trace.kind === "slot" ? "a slot" : "publications"} on ${addressOf(trace.server)}`
    : "something for you to remove";
  return (
    <Notice
      level="warning"
      title={`${source} has left ${what}.`}
      actions={
        <AdminOnly>
          <Button
            small
            busy={dismissal.isPending}
            onClick={() => {
              dismissal.mutate();
            }}
          >
            Dismiss
          </Button>
        </AdminOnly>
      }
    >
      <p>
        Not removed on {formatMoment(since)}: {items.join("\n")}
      </p>
      <p className="text-ink">{describeSighting(leftover)}</p>
      {sql && <Copyable text={sql} />}
      <RequestError error={dismissal.error} />
    </Notice>
  );
}
