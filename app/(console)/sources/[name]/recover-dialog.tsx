"use client";

import type { ColumnDef } from "@tanstack/react-table";
import { type ReactNode, useState } from "react";
import { problemOf } from "@/app/_client/api";
import type { LiveSource } from "@/app/_client/live-source";
import { sourcePath, useAction, useLookup } from "@/app/_client/queries";
import { recoverSourceAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { DataTable } from "@/app/_ui/data-table";
import { Modal } from "@/app/_ui/dialog";
import { formatCount } from "@/app/_ui/format";
import { Checkbox, TextField } from "@/app/_ui/inputs";
import { Notice } from "@/app/_ui/notice";
import { errorAt, RequestError } from "@/app/_ui/request-error";
import { Loading } from "@/app/_ui/states";
import type { OtherUpstream, RecoveryMethod, RecoveryView } from "@/lib/domain/views/standby-view";
import { addressOf } from "../../_sources/figures";

const METHODS = {
  continue: { level: "ok", title: "The source can continue with no copy.", effect: null, button: "Continue streaming" },
  resnapshot: {
    level: "warning",
    title: "Every table must be refreshed onto a new slot.",
    effect:
      "Readers keep the old rows until each table has been refreshed. Rows that the upstream lacks are then deleted, except those that a table was told to keep.",
    button: "Refresh every table",
  },
} as const;

const rowsText = (rows: number | null): string => (rows === null ? "No such table" : formatCount(rows));

const ROW_COLUMNS: ColumnDef<OtherUpstream["tables"][number]>[] = [
  { accessorKey: "table", header: "Table" },
  {
    accessorKey: "upstream_rows",
    header: "Rows in that database",
    cell: ({ row }) => rowsText(row.original.upstream_rows),
  },
  {
    accessorKey: "destination_rows",
    header: "Rows in the copy now",
    cell: ({ row }) => rowsText(row.original.destination_rows),
  },
];

export function RecoverDialog({ source, onClose }: { source: LiveSource; onClose: () => void }): ReactNode {
  const { name, definition } = source;
  const [typed, setTyped] = useState({ upstream_url: "", primary_url: "" });
  // A half-typed address would send its password to the wrong host, so only those that were submitted are tried.
  const [checked, setChecked] = useState(typed);
  // Consent to another database holds only for the addresses that it was given for.
  const [consentedTo, setConsentedTo] = useState<typeof typed | null>(null);
  const request = {
    ...Object.fromEntries(Object.entries(checked).filter(([, url]) => url.trim() !== "")),
    other_database: consentedTo === checked,
  };
  const plan = useLookup<RecoveryView>(`${sourcePath(name)}/recover`, { ...request, dry_run: true });
  const recovery = useAction((expected_method: RecoveryMethod) =>
    recoverSourceAction(name, { ...request, expected_method }),
  );
  const isCurrent = typed === checked;
  const decision = isCurrent && !plan.isFetching && !plan.isError ? plan.data : undefined;

  function submit(): void {
    if (decision) {
      recovery.mutate(decision.method, { onSuccess: onClose, onError: () => void plan.refetch() });
      return;
    }
    recovery.reset();
    if (JSON.stringify(typed) === JSON.stringify(checked)) void plan.refetch();
    setChecked(typed);
  }

  const field = (key: keyof typeof typed, label: string, help: string): ReactNode => (
    <TextField
      label={label}
      help={help}
      error={isCurrent && !plan.isFetching ? errorAt(plan.error, key) : undefined}
      placeholder="postgresql://role:password@host:5432/database"
      className="font-mono text-[13px]"
      value={typed[key]}
      onChange={(event) => {
        setTyped({ ...typed, [key]: event.target.value });
      }}
      onKeyDown={(event) => {
        if (event.key === "Enter" && !decision) submit();
      }}
    />
  );

  return (
    <Modal
      title={`Recover ${name}`}
      description="Tidemark continues where it can prove that no change was lost or invented, and otherwise refreshes every table. Nothing changes until you confirm."
      onClose={onClose}
      actions={
        <Button variant="primary" busy={recovery.isPending || (isCurrent && plan.isFetching)} onClick={submit}>
          {decision ? METHODS[decision.method].button : "Check"}
        </Button>
      }
    >
      {field("upstream_url", "New upstream address", `Leave it empty to stay with ${addressOf(definition.upstream)}.`)}
      {field(
        "primary_url",
        "New primary address",
        `Used only if the upstream is a standby.${definition.primary ? ` Leave it empty to stay with ${addressOf(definition.primary)}.` : ""}`,
      )}
      {isCurrent &&
        (plan.isFetching ? (
          <Loading>Comparing the servers…</Loading>
        ) : (
          <RequestError error={plan.error} fields={Object.keys(typed)} />
        ))}
      {isCurrent && (request.other_database || (plan.error && problemOf(plan.error).code === "other_database")) && (
        <label className="flex items-center gap-3">
          <Checkbox
            checked={request.other_database}
            onCheckedChange={(isChecked) => {
              setConsentedTo(isChecked === true ? checked : null);
            }}
          />
          Replace the copy with the rows of this other database.
        </label>
      )}
      <div role="status" className="empty:hidden">
        {decision && <Decision {...decision} tableCount={source.tables.total} />}
      </div>
      <RequestError error={recovery.error} />
    </Modal>
  );
}

function Decision({
  method,
  reason,
  other_upstream: other,
  saves_rows,
  tableCount,
}: RecoveryView & { tableCount: number }): ReactNode {
  const { level, title, effect } = METHODS[method];
  return (
    <div className="space-y-3">
      <Notice level={level} title={other ? `Check that this is the right ${other.kind}.` : title}>
        <p>{reason}</p>
        {effect && <p>{effect}</p>}
        {saves_rows && <p>The rows that this deletes or overwrites are saved in the destination first.</p>}
      </Notice>
      {other && other.tables.length > 0 && (
        <div className="max-h-64 overflow-y-auto rounded-lg border border-t-0">
          <DataTable label="Rows on each side" rows={other.tables} columns={ROW_COLUMNS} keyOf={({ table }) => table} />
        </div>
      )}
      {other && other.tables.length < tableCount && (
        <p className="text-[13px] text-muted">Those that would lose most rows, of {formatCount(tableCount)} tables.</p>
      )}
    </div>
  );
}
