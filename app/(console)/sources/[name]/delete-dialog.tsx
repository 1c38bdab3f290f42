"use client";

import { type ReactNode, useState } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { sourcePath, useLookup } from "@/app/_client/queries";
import { Button } from "@/app/_ui/button";
import { Modal } from "@/app/_ui/dialog";
import { Checkbox } from "@/app/_ui/inputs";
import { Notice, RequestError } from "@/app/_ui/notice";
import type { MigrationView } from "@/lib/domain/views/view";
import { useDeleteSource } from "../../_sources/deletion";

export function DeleteDialog({ source, onClose }: { source: LiveSource; onClose: () => void }): ReactNode {
  const deletion = useDeleteSource(source.name);
  const [force, setForce] = useState(false);
  const [allowsWrites, setAllowsWrites] = useState(false);
  const migration = useLookup<MigrationView>(`${sourcePath(source.name)}/migration`);
  return (
    <Modal
      alert
      title={`Delete ${source.name}?`}
      description={`Replication stops for good. Tidemark drops the slot ${source.upstream.slot} and the publications that it made upstream, puts back any replica identity that it changed, and forgets this source’s history. The copied tables and their rows stay in the destination${source.saved_rows.length > 0 ? ", as do the saved rows in its schema tidemark_saved" : ""}.`}
      onClose={onClose}
      actions={
        <Button
          variant="danger"
          busy={deletion.isPending || deletion.isSuccess}
          onClick={() => {
            deletion.mutate({ force, allow_writes: allowsWrites });
          }}
        >
          Delete source
        </Button>
      }
    >
      {migration.data?.writers_stopped && (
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
      {(deletion.isError || force) && (
        <label className="flex items-center gap-3">
          <Checkbox
            checked={force}
            onCheckedChange={(checked) => {
              setForce(checked === true);
            }}
          />
          Delete it anyway, and list what is left. A slot that is left keeps WAL on the upstream until you drop it.
        </label>
      )}
    </Modal>
  );
}
