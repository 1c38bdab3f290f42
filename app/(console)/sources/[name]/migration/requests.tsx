"use client";

import type { UseMutationResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { read } from "@/app/_client/api";
import { sourcePath, useAction } from "@/app/_client/queries";
import { cancelJobAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { RequestError } from "@/app/_ui/notice";
import type { JobView } from "@/lib/domain/view";

const REQUEST_TIMEOUT_MS = 60_000;

/** Posts a body to one of the source's routes. */
export function useRequest(name: string, route: string): UseMutationResult<unknown, Error, object> {
  return useAction(async (body: object) => ({
    value: await read(`${sourcePath(name)}/${route}`, AbortSignal.timeout(REQUEST_TIMEOUT_MS), body),
  }));
}

export function CancelButton({ job }: { job: JobView }): ReactNode {
  const cancelling = useAction(() => cancelJobAction(job.id));
  return (
    <>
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
    </>
  );
}
