"use client";

import { type ReactNode, useState } from "react";
import { problemOf } from "@/app/_client/api";
import type { LiveSource } from "@/app/_client/live-source";
import { migrationPath, useLive } from "@/app/_client/queries";
import { Button } from "@/app/_ui/button";
import { Modal } from "@/app/_ui/dialog";
import { nameSome } from "@/app/_ui/format";
import { Notice } from "@/app/_ui/notice";
import { RequestError } from "@/app/_ui/request-error";
import type { MigrationView } from "@/lib/domain/views/view";
import { addressOf } from "../../../_sources/figures";
import { otherSide } from "../../../_sources/move";
import { useFinishMove } from "../../../_sources/removal";
import { ForceChoice } from "../force-choice";

/** Refusals that `force` does not pass. */
const UNFORCEABLE = ["cutover_running", "not_cut_over"];

export function FinishDialog({ source, onClose }: { source: LiveSource; onClose: () => void }): ReactNode {
  const move = useLive<MigrationView>(migrationPath(source.name)).data?.move;
  const finishing = useFinishMove();
  const [force, setForce] = useState(false);
  if (!move) return null;
  const { takes_writes: kept, flow, sources } = move;
  return (
    <Modal
      alert
      title="Finish the move?"
      description={
        kept
          ? `Your application stays on the ${kept} database, ${addressOf(move[kept])}.${flow ? ` Rows stop flowing to the ${otherSide(kept)} one, and there is then no way back to it.` : ""}`
          : "A cutover has paused the writes. Wait for its end."
      }
      onClose={onClose}
      actions={
        <Button
          variant="danger"
          disabled={!move.may_finish}
          busy={finishing.isPending || finishing.isSuccess}
          onClick={() => {
            finishing.mutate({ move, force });
          }}
        >
          Finish
        </Button>
      }
    >
      <Notice level="warning" title="What is removed">
        {sources.length > 1 ? "The sources" : "The source"} {nameSome(sources)} with all history, the slots and
        publications, and the schema tidemark in both databases, unless another source uses it.
      </Notice>
      {kept && (
        <Notice level="info" title="What stays">
          Your tables in both databases, and any rows that Tidemark has saved.{" "}
          {flow
            ? `The ${otherSide(kept)} database gets its triggers and foreign keys back, and stays read-only.`
            : `If Tidemark has made the ${otherSide(kept)} database read-only, it stays so.`}{" "}
          You get the SQL that makes it writable.
        </Notice>
      )}
      <RequestError error={finishing.error} />
      {(force || (finishing.error && !UNFORCEABLE.includes(problemOf(finishing.error).code))) && (
        <ForceChoice verb="Finish" checked={force} onChange={setForce} />
      )}
    </Modal>
  );
}
