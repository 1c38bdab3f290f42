"use client";

import type { ReactNode } from "react";
import { DeadEnd } from "@/app/_ui/dead-end";
import { RequestError } from "@/app/_ui/request-error";
import { Loading } from "@/app/_ui/states";
import { useFinishOf } from "../../_sources/removal";

/** Finishing deletes a move's sources in turn, so this one may be gone, with its dialog, before the answer comes. */
export function GoneSource({ name }: { name: string }): ReactNode {
  const finish = useFinishOf(name);
  if (finish?.status === "pending") return <Loading>Finishing the move…</Loading>;
  if (!finish?.error) return <DeadEnd title={`No source is named “${name}”`}>It may have been deleted.</DeadEnd>;
  return (
    <>
      <RequestError error={finish.error} />
      <DeadEnd title="The move is not finished yet">
        {name} has been deleted. Finish the move from the page of {finish.variables?.move.next_source}.
      </DeadEnd>
    </>
  );
}
