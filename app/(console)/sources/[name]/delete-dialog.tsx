"use client";

import { type ReactNode, useState } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { migrationPath, useLookup } from "@/app/_client/queries";
import { Button } from "@/app/_ui/button";
import { Modal } from "@/app/_ui/dialog";
import { Checkbox } from "@/app/_ui/inputs";
import { Notice } from "@/app/_ui/notice";
import { RequestError } from "@/app/_ui/request-error";
import { describeUndelivered } from "@/lib/domain/views/undelivered";
import type { MigrationView } from "@/lib/domain/views/view";
import { otherSide, wayBackOf } from "../../_sources/move";
import { useDeleteSource } from "../../_sources/removal";
import { ForceChoice } from "./force-choice";

export function DeleteDialog({ source, onClose }: { source: LiveSource; onClose: () => void }): ReactNode {
  const [force, setForce] = useState(false);
  const [allowsWrites, setAllowsWrites] = useState(false);
  const migration = useLookup<MigrationView>(migrationPath(source.name));
  const move = migration.data?.move;
  const deletion = useDeleteSource(source.name, move);
  const losses = describeUndelivered(source);
  const wayBack = move && wayBackOf(move);
  const isReversed = wayBack && wayBack.source !== source.name;
  return (
    <Modal
      alert
      title={`Delete ${source.name}?`}
      description={`Replication stops for good. Tidemark drops the slot ${source.upstream.slot} and the publications that it made upstream, puts back any replica identity that it changed, and forgets this source’s history. The copied tables and their rows stay in the destination${source.saved_rows.length > 0 ? ", as do the saved rows in its schema tidemark_saved" : ""}.`}
      onClose={onClose}
      actions={
        <Button
          variant="danger"
          disabled={migration.isLoading}
          busy={deletion.isPending || deletion.isSuccess}
          onClick={() => {
            deletion.mutate({ force, allow_writes: allowsWrites });
          }}
        >
          Delete source
        </Button>
      }
    >
      {losses.length > 0 && (
        <Notice level="warning" title="The destination may not have everything yet.">
          {losses.join("\n")}
        </Notice>
      )}
      {wayBack?.source === source.name && (
        <Notice level="warning" title={`There is then no way back to the ${otherSide(wayBack.from)} database.`}>
          It gets its triggers and foreign keys back, and stays read-only. You get the SQL that makes it writable. To
          switch to it, cut this source over instead.
        </Notice>
      )}
      {isReversed && (
        <Notice
          level="info"
          title={`The move goes on: ${wayBack.source} keeps the ${otherSide(wayBack.from)} database current.`}
        >
          That database stays read-only. Deleting this source neither goes back nor finishes the move.
        </Notice>
      )}
      {migration.data?.writers_stopped && !isReversed && (
        <Notice level="warning" title="Tidemark has made the upstream read-only. It stays so unless you undo that.">
          <label className="flex items-center gap-3 text-ink">
            <Checkbox
              checked={allowsWrites}
              onCheckedChange={(checked) => {
                setAllowsWrites(checked === true);
              }}
            />
            Allow writes again. This ends the upstream’s sessions, and its writes will not reach the destination.
          </label>
        </Notice>
      )}
      <RequestError error={deletion.error} />
      {(deletion.isError || force) && <ForceChoice verb="Delete" checked={force} onChange={setForce} />}
    </Modal>
  );
}
