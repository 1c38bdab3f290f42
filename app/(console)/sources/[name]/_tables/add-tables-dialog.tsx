"use client";

import { type ReactNode, useState } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { sourcePath, useAction, useLookup } from "@/app/_client/queries";
import { addTablesAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { Checklist } from "@/app/_ui/checklist";
import { Modal } from "@/app/_ui/dialog";
import { countOf, nameSome } from "@/app/_ui/format";
import { Choices } from "@/app/_ui/inputs";
import { RequestError } from "@/app/_ui/request-error";
import { Empty, Loaded } from "@/app/_ui/states";
import type { TableListView } from "@/lib/domain/views/view";
import { excludedAmong } from "../../../_rules/listed-tables";
import { EXISTING_ROWS_LABEL, EXISTING_ROWS_OPTIONS, tableItem } from "../../../_sources/table-choices";

export function AddTablesDialog({ source, onClose }: { source: LiveSource; onClose: () => void }): ReactNode {
  const query = useLookup<TableListView>(`${sourcePath(source.name)}/tables`);
  const [selected, setSelected] = useState<ReadonlySet<string>>(new Set());
  const [existingRows, setExistingRows] = useState(source.definition.existing_rows);
  const adding = useAction(() => addTablesAction(source.name, [...selected], existingRows));
  return (
    <Modal
      title="Add tables"
      description="Each is copied and then streams. The other tables go on meanwhile."
      onClose={onClose}
      actions={
        <Button
          variant="primary"
          disabled={selected.size === 0}
          busy={adding.isPending}
          onClick={() => {
            adding.mutate(undefined, { onSuccess: onClose });
          }}
        >
          Add {selected.size > 0 ? countOf(selected.size, "table") : "tables"}
        </Button>
      }
    >
      <Loaded query={query} loading="Reading the upstream’s tables…">
        {({ tables }) => {
          const excluded = excludedAmong(tables, source.definition.exclude);
          const items = tables.filter((one) => !one.chosen && !excluded.has(one)).map(tableItem);
          const exclusion =
            excluded.size > 0 &&
            `The patterns in Settings exclude ${nameSome([...excluded].map(({ table }) => table))}.`;
          if (items.length === 0)
            return (
              <Empty>
                {exclusion
                  ? `${exclusion} This source replicates every other table.`
                  : "This source already replicates every table of the upstream."}
              </Empty>
            );
          return (
            <>
              <Checklist noun="tables" items={items} selected={selected} onChange={setSelected} />
              {exclusion && <p className="text-[13px] wrap-anywhere text-muted">{exclusion}</p>}
              <Choices
                label={EXISTING_ROWS_LABEL}
                setting="existing_rows"
                value={existingRows}
                options={EXISTING_ROWS_OPTIONS}
                onChange={setExistingRows}
              />
            </>
          );
        }}
      </Loaded>
      <RequestError error={adding.error} />
    </Modal>
  );
}
