"use client";

import { ListChecks, RefreshCw } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Badge, type Tone } from "@/app/_ui/badge";
import { Button } from "@/app/_ui/button";
import { formatCount, formatMoment, formatSeconds, labelOf } from "@/app/_ui/format";
import { ProblemNotice, RequestError } from "@/app/_ui/notice";
import { Section } from "@/app/_ui/section";
import { Empty } from "@/app/_ui/states";
import { VirtualRows } from "@/app/_ui/virtual-rows";
import type { DifferingKey, VerifyPhase } from "@/lib/domain/verify";
import type { MigrationView, SourceView, VerificationView } from "@/lib/domain/view";
import { RefreshDialog } from "../_jobs/refresh-dialog";
import { CancelButton, useRequest } from "./requests";

const PHASES: Record<VerifyPhase, string> = {
  queued: "Waiting for its turn…",
  snapshot: "Waiting for a common position…",
  compare: "Comparing…",
};

/** In the order of the list. */
const VERDICTS = {
  Differs: "bad",
  "Not compared": "warn",
  "Differs, append-only": "warn",
  "Never verified": "idle",
  Equal: "good",
} satisfies Record<string, Tone>;

interface Row {
  table: string;
  last: VerificationView | undefined;
  verdict: keyof typeof VERDICTS;
}

function verdictOf(last: VerificationView | undefined): Row["verdict"] {
  if (!last) return "Never verified";
  if (last.equal === null) return "Not compared";
  return last.equal ? "Equal" : last.append_only ? "Differs, append-only" : "Differs";
}

function rowsOf(source: SourceView, { verifications }: MigrationView): Row[] {
  const byTable = new Map(verifications.map((last) => [last.table, last]));
  const order = Object.keys(VERDICTS);
  return source.exports
    .filter(({ status }) => status !== "dropped")
    .map(({ table }) => ({ table, last: byTable.get(table), verdict: verdictOf(byTable.get(table)) }))
    .sort((a, b) => order.indexOf(a.verdict) - order.indexOf(b.verdict));
}

export function VerifySection({ source, migration }: { source: SourceView; migration: MigrationView }): ReactNode {
  const [refreshed, setRefreshed] = useState<string>();
  const verifying = useRequest(source.name, "verify");
  const { verify: job } = migration;
  const rows = rowsOf(source, migration);
  const every = source.definition.verify_every_seconds;
  const isOpen = source.status !== "cut_over";
  return (
    <Section
      flush
      title="Verify"
      description={`Compares both sides at one position while traffic goes on.${every && isOpen ? ` It runs by itself every ${formatSeconds(every)}.` : ""}`}
      actions={
        job?.status === "running" ? (
          <>
            <span role="status" className="text-[13px] text-muted">
              {PHASES[job.phase ?? "queued"]}
            </span>
            <CancelButton job={job} />
          </>
        ) : (
          isOpen && (
            <Button
              icon={ListChecks}
              busy={verifying.isPending}
              onClick={() => {
                verifying.mutate({});
              }}
            >
              Verify all tables
            </Button>
          )
        )
      }
    >
      <div className="space-y-2 px-4 pb-3 empty:hidden">
        <RequestError error={verifying.error} />
        {job?.error && job.error.code !== "cancelled" && <ProblemNotice level="error" problem={job.error} />}
      </div>
      <VirtualRows rows={rows} keyOf={({ table }) => table} estimatedRowPx={45} className="max-h-96">
        {(row) => <TableRow row={row} onRefresh={isOpen ? setRefreshed : undefined} />}
      </VirtualRows>
      {rows.length === 0 && <Empty>The source has no tables yet.</Empty>}
      {refreshed !== undefined && (
        <RefreshDialog
          source={source}
          tables={[refreshed]}
          onClose={() => {
            setRefreshed(undefined);
          }}
        />
      )}
    </Section>
  );
}

function describeKey({ key }: DifferingKey): string {
  return Object.entries(key)
    .map(([column, value]) => `${column} = ${value ?? "NULL"}`)
    .join(", ");
}

function describeRows({ equal, upstream_rows, destination_rows }: VerificationView): string {
  if (upstream_rows === null || destination_rows === null) return "";
  return equal
    ? `Rows: ${formatCount(upstream_rows)}. `
    : `Rows: ${formatCount(upstream_rows)} upstream, ${formatCount(destination_rows)} in the destination. `;
}

function TableRow({
  row: { table, last, verdict },
  onRefresh,
}: {
  row: Row;
  onRefresh?: (table: string) => void;
}): ReactNode {
  return (
    <div role="group" aria-label={table} className="space-y-1.5 px-4 py-2.5">
      <div className="flex flex-wrap items-center gap-x-3 gap-y-1">
        <span className="font-medium wrap-anywhere">{table}</span>
        <Badge tone={VERDICTS[verdict]}>{verdict}</Badge>
        {last?.equal === false && onRefresh && (
          <Button
            small
            icon={RefreshCw}
            aria-label={`Refresh ${table}`}
            onClick={() => {
              onRefresh(table);
            }}
          >
            Refresh
          </Button>
        )}
        {last && (
          <span className="text-[13px] text-muted tabular-nums sm:ml-auto">
            {describeRows(last)}Last verified {formatMoment(last.verified_at)}
          </span>
        )}
      </div>
      {last?.error && (
        <p className="text-[13px] wrap-anywhere text-muted">
          {last.error.message} {last.error.hint}
        </p>
      )}
      {last && last.differing_keys.length > 0 && (
        <ul
          aria-label="Some differing keys"
          className="space-y-0.5 border-l-2 pl-3 text-[13px] wrap-anywhere text-muted"
        >
          {last.differing_keys.map((differing, index) => (
            <li key={index}>
              {labelOf(differing.difference)}: <code className="text-xs text-ink">{describeKey(differing)}</code>
            </li>
          ))}
        </ul>
      )}
    </div>
  );
}
