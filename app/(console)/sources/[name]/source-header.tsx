"use client";

import { LifeBuoy, Pause, Play, Trash2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useAction } from "@/app/_client/queries";
import { pauseSourceAction, resumeSourceAction } from "@/app/_server/source-actions";
import { StatusBadge } from "@/app/_ui/badge";
import { Button } from "@/app/_ui/button";
import { RequestError } from "@/app/_ui/notice";
import type { SourceView } from "@/lib/domain/view";
import { Route } from "../../_sources/figures";
import { DeleteDialog } from "./delete-dialog";
import { RecoverDialog } from "./recover-dialog";

export function SourceHeader({ source }: { source: SourceView }): ReactNode {
  const [isDeleting, setIsDeleting] = useState(false);
  const [isRecovering, setIsRecovering] = useState(false);
  const hasFailed = source.status === "failed";
  // A primary that has died only stalls a source, and its successor has another address.
  const offersRecovery = hasFailed || source.status === "stalled" || source.status === "paused";
  const switching = useAction((resume: boolean) => (resume ? resumeSourceAction : pauseSourceAction)(source.name));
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
            <Button
              variant={hasFailed ? "primary" : "secondary"}
              icon={LifeBuoy}
              onClick={() => {
                setIsRecovering(true);
              }}
            >
              Recover
            </Button>
          )}
          {source.status !== "cut_over" && (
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
          <Button
            icon={Trash2}
            onClick={() => {
              setIsDeleting(true);
            }}
          >
            Delete
          </Button>
        </div>
      </div>
      <RequestError error={switching.error} />
      {isRecovering && (
        <RecoverDialog
          source={source}
          onClose={() => {
            setIsRecovering(false);
          }}
        />
      )}
      {isDeleting && (
        <DeleteDialog
          source={source}
          onClose={() => {
            setIsDeleting(false);
          }}
        />
      )}
    </>
  );
}
