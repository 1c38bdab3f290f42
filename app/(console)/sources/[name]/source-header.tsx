"use client";

import { LifeBuoy, Pause, Play, Trash2 } from "lucide-react";
import type { ReactNode } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { useAction } from "@/app/_client/queries";
import { useIsAdmin } from "@/app/_client/viewer";
import { pauseSourceAction, resumeSourceAction } from "@/app/_server/source-actions";
import { StatusBadge } from "@/app/_ui/badge";
import { Button } from "@/app/_ui/button";
import { RequestError } from "@/app/_ui/request-error";
import { Route } from "../../_sources/figures";
import { AskButton } from "./source-dialogs";

export function SourceHeader({ source }: { source: LiveSource }): ReactNode {
  const isAdmin = useIsAdmin();
  const hasFailed = source.status === "failed";
  // A primary that has died only stalls a source, and its successor has another address.
  const offersRecovery = hasFailed || source.status === "stalled" || source.status === "paused";
  const switching = useAction(
    (resume: boolean) => (resume ? resumeSourceAction : pauseSourceAction)(source.name),
    source.status,
  );
  const offersResume = switching.isPending ? switching.variables : source.status === "paused" || hasFailed;
  return (
    <>
      <div className="flex flex-wrap items-center justify-between gap-3">
        <div className="min-w-0 space-y-0.5">
          <div className="flex flex-wrap items-center gap-x-3">
            <h1 className="text-xl font-semibold tracking-tight wrap-anywhere">{source.name}</h1>
            <span role="status" aria-label="Source status">
              <StatusBadge status={source.status} />
            </span>
          </div>
          <Route source={source} />
        </div>
        <div className="flex flex-wrap gap-2">
          {offersRecovery && (
            <AskButton icon={LifeBuoy} question={{ kind: "recover" }}>
              Recover
            </AskButton>
          )}
          {isAdmin && source.status !== "cut_over" && (
            <Button
              variant={offersResume && !hasFailed ? "primary" : "secondary"}
              icon={offersResume ? Play : Pause}
              busy={switching.isPending}
              onClick={() => {
                switching.mutate(offersResume);
              }}
            >
              {offersResume ? "Resume" : "Pause"}
            </Button>
          )}
          <AskButton icon={Trash2} question={{ kind: "delete" }}>
            Delete
          </AskButton>
        </div>
      </div>
      <RequestError error={switching.error} />
    </>
  );
}
