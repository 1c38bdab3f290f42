"use client";

import { ListChecks, RefreshCw } from "lucide-react";
import type { ReactNode } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { useAction } from "@/app/_client/queries";
import { AdminOnly } from "@/app/_client/viewer";
import { verifySourceAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { formatSeconds } from "@/app/_ui/format";
import { ProblemNotice } from "@/app/_ui/notice";
import { RequestError } from "@/app/_ui/request-error";
import { Section } from "@/app/_ui/section";
import { Empty } from "@/app/_ui/states";
import { VirtualRows } from "@/app/_ui/virtual-rows";
import type { VerifyPhase } from "@/lib/domain/jobs/verify";
import type { MigrationView } from "@/lib/domain/views/view";
import { CancelButton } from "../_jobs/cancel-button";
import { TableLink } from "../_tables/table-parts";
import { circumstancesOf } from "../circumstances";
import { AskButton } from "../source-dialogs";
import { SchemaDifferences, verdictRank, Verification } from "./verification";

const PHASES: Record<VerifyPhase, string> = {
  queued: "Waiting for its turn…",
  snapshot: "Waiting for a common position…",
  compare: "Comparing…",
};

export function VerifySection({ source, migration }: { source: LiveSource; migration: MigrationView }): ReactNode {
  const verifying = useAction(() => verifySourceAction(source.name), circumstancesOf(source, migration));
  const { verify: job } = migration;
  const lastOf = new Map(migration.verifications.map((last) => [last.table, last]));
  const rows = source.exports
    .filter(({ status }) => status !== "dropped")
    .sort((a, b) => verdictRank(a) - verdictRank(b));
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
            <AdminOnly>
              <Button
                icon={ListChecks}
                busy={verifying.isPending}
                onClick={() => {
                  verifying.mutate();
                }}
              >
                Verify all tables
              </Button>
            </AdminOnly>
          )
        )
      }
    >
      <div className="space-y-2 px-4 pb-3 empty:hidden">
        <RequestError error={verifying.error} />
        {job?.error && job.error.code !== "cancelled" && <ProblemNotice level="error" problem={job.error} />}
        {isOpen && migration.schema && <SchemaDifferences schema={migration.schema} />}
      </div>
      <VirtualRows rows={rows} keyOf={({ id }) => id} estimatedRowPx={45} className="max-h-[60vh]">
        {(row) => (
          <div role="group" aria-label={row.table} className="px-4 py-2.5">
            <Verification
              row={row}
              last={lastOf.get(row.table)}
              title={<TableLink name={source.name} table={row.table} />}
              action={
                isOpen &&
                row.verified?.verdict.startsWith("differs") && (
                  <AskButton
                    small
                    icon={RefreshCw}
                    aria-label={`Refresh ${row.table}`}
                    question={{ kind: "refresh", tables: [row.table] }}
                  >
                    Refresh
                  </AskButton>
                )
              }
            />
          </div>
        )}
      </VirtualRows>
      {rows.length === 0 && <Empty>The source has no tables yet.</Empty>}
    </Section>
  );
}
