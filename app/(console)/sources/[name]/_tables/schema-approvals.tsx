"use client";

import { Check } from "lucide-react";
import type { ReactNode } from "react";
import { sourcePath, useAction, useLive } from "@/app/_client/queries";
import { AdminOnly } from "@/app/_client/viewer";
import { approveSchemaChangeAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { Copyable } from "@/app/_ui/copyable";
import { nameSome } from "@/app/_ui/format";
import { Notice } from "@/app/_ui/notice";
import { RequestError } from "@/app/_ui/request-error";
import type { SchemaChangesView, SchemaChangeView } from "@/lib/domain/views/schema-change-view";

/** Each read connects to the destination. */
const POLL_MS = 2000;
const METHODS = {
  in_place: "It is made in place, with no copy.",
  refresh: "It takes a refresh, which copies the rows again.",
};

/** Those of the source, or those that concern one `table`. */
export function SchemaApprovals({ name, table }: { name: string; table?: string }): ReactNode {
  const query = useLive<SchemaChangesView>(`${sourcePath(name)}/schema-changes`, POLL_MS);
  return (
    <div className="space-y-2 empty:hidden">
      <RequestError error={query.error} />
      {query.data?.schema_changes
        .filter(({ tables }) => tables.some((one) => one.table === (table ?? one.table)))
        .map((change) => (
          <Approval key={change.id} name={name} change={change} />
        ))}
    </div>
  );
}

function Approval({ name, change: { id, tables } }: { name: string; change: SchemaChangeView }): ReactNode {
  const approval = useAction(() => approveSchemaChangeAction(name, id));
  const names = nameSome(tables.map(({ table }) => table));
  const ddl = tables.flatMap((table) => table.ddl).map((statement) => `${statement};`);
  return (
    <Notice level="warning" title={`A schema change of ${names} waits for approval.`}>
      <p>{[...new Set(tables.flatMap((table) => table.changes))].join(" ")}</p>
      {ddl.length > 0 && <Copyable label={`The change of ${names}`} text={ddl.join("\n")} />}
      <div className="flex flex-wrap items-center justify-between gap-2">
        <p>{METHODS[tables[0]?.method ?? "refresh"]}</p>
        <AdminOnly>
          <Button
            small
            variant="primary"
            icon={Check}
            aria-label={`Approve the change of ${names}`}
            busy={approval.isPending}
            onClick={() => {
              approval.mutate();
            }}
          >
            Approve
          </Button>
        </AdminOnly>
      </div>
      <RequestError error={approval.error} />
    </Notice>
  );
}
