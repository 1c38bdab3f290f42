"use client";

import clsx from "clsx";
import { ChevronRight, ListChecks, RefreshCw, X } from "lucide-react";
import Link from "next/link";
import type { ReactNode } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { sourcePath, useAction, useLive } from "@/app/_client/queries";
import { AdminOnly } from "@/app/_client/viewer";
import { verifySourceAction } from "@/app/_server/source-actions";
import { Button } from "@/app/_ui/button";
import { Facts } from "@/app/_ui/facts";
import { countOf, formatBytes, formatCompact, formatCount } from "@/app/_ui/format";
import { ProblemNotice } from "@/app/_ui/notice";
import { RequestError } from "@/app/_ui/request-error";
import { CARD_CLASS, Section } from "@/app/_ui/section";
import { Empty, Loaded } from "@/app/_ui/states";
import type { TableRow } from "@/lib/domain/views/dashboard-view";
import { whyLagIsUnknown } from "@/lib/domain/views/lag";
import type { MigrationView } from "@/lib/domain/views/view";
import { Figure, OffsetText, UNKNOWN_LAG_CAUSES } from "../../../_sources/figures";
import { ChartsSection } from "../_charts/charts-section";
import { JobsSection } from "../_jobs/jobs-section";
import { arrivalFacts } from "../_tables/arrival";
import { CopyProgress, describeLag, RuleLink, TableStatus, TableWarnings, troublesOf } from "../_tables/table-parts";
import { circumstancesOf } from "../circumstances";
import { EventsSection } from "../events/events-section";
import { Verification } from "../migration/verification";
import { ProblemsSection } from "../problems-section";
import { AskButton } from "../source-dialogs";
import { SourceFrame } from "../source-frame";

/** The answer holds every table's comparison. */
const VERIFICATION_POLL_MS = 2000;

interface Props {
  source: LiveSource;
  row: TableRow;
}

export function TableDashboard({ name, table }: { name: string; table: string }): ReactNode {
  return (
    <SourceFrame name={name} showsProblems={false}>
      {(source) => {
        // A dropped table may share its name with the one that took its place.
        const named = source.exports.filter((row) => row.table === table);
        const row = named.find(({ status }) => status !== "dropped") ?? named[0];
        return row ? (
          <Table source={source} row={row} />
        ) : (
          <div className={CARD_CLASS}>
            <Empty>
              This source has no table “{table}”. It may have been removed or renamed. <TablesLink name={name} />
            </Empty>
          </div>
        );
      }}
    </SourceFrame>
  );
}

function TablesLink({ name }: { name: string }): ReactNode {
  return (
    <Link href={`${sourcePath(name)}#tables`} prefetch={false} className="text-accent underline underline-offset-2">
      All tables
    </Link>
  );
}

function Table({ source, row }: Props): ReactNode {
  const { table } = row;
  return (
    <>
      <div className="flex flex-wrap items-center justify-between gap-3">
        <div className="flex min-w-0 flex-wrap items-center gap-x-2 gap-y-1">
          <TablesLink name={source.name} />
          <ChevronRight aria-hidden className="size-4 text-muted" />
          <h2 className="text-lg font-semibold tracking-tight wrap-anywhere">{table}</h2>
          <TableStatus source={source} row={row} />
        </div>
        {source.status !== "cut_over" && (
          <div className="flex gap-2">
            <AskButton
              icon={RefreshCw}
              disabled={row.status === "dropped"}
              question={{ kind: "refresh", tables: [table] }}
            >
              Refresh
            </AskButton>
            <AskButton icon={X} question={{ kind: "remove", tables: [table] }}>
              Remove
            </AskButton>
          </div>
        )}
      </div>
      <ProblemsSection source={source} table={table} />
      <div className="space-y-2 empty:hidden">
        {troublesOf(row).map(({ level, problem }) => (
          <ProblemNotice key={problem.code} level={level} problem={problem} />
        ))}
        <TableWarnings source={source} row={row} />
      </div>
      <Figures source={source} row={row} />
      {row.arrival && (
        <Section
          title="How it arrives"
          actions={
            <RuleLink source={source} row={row}>
              Show the rules
            </RuleLink>
          }
        >
          <div className="max-w-2xl">
            <Facts facts={arrivalFacts(row.arrival)} />
          </div>
        </Section>
      )}
      <ChartsSection source={source} table={table} />
      <VerificationSection source={source} row={row} />
      <JobsSection source={source} table={table} />
      <EventsSection name={source.name} table={table} />
    </>
  );
}

function Figures({ source, row }: Props): ReactNode {
  const lag = describeLag(source, row);
  const unknown = whyLagIsUnknown(source);
  return (
    <section aria-label="Figures" className={clsx(CARD_CLASS, "p-4")}>
      <dl className="grid grid-cols-2 gap-4 sm:grid-cols-3 sm:gap-x-7 xl:grid-cols-6">
        <Figure label="Lag" value={lag?.seconds ?? "–"}>
          {!lag ? "Not streaming now" : unknown ? UNKNOWN_LAG_CAUSES[unknown] : `${lag.bytes ?? ""} behind`}
        </Figure>
        <Figure
          label="Committed offset"
          value={<OffsetText offset={(row.position ?? source).offset_committed} className="text-base" />}
        >
          {countOf(row.offset_regressions, "regression")}
        </Figure>
        <Figure label="Snapshot" value={row.snapshot_committed && row.phase !== "copy" ? "Complete" : "Under way"}>
          <CopyProgress source={source} row={row} />
        </Figure>
        <Figure label="Changes committed" value={formatCompact(row.updates_committed)}>
          {formatBytes(row.bytes_received)} received
        </Figure>
        <Figure label="Parked" value={formatBytes(row.parked_bytes)}>
          Changes that wait for it
        </Figure>
        <Figure label="Drift" value={formatCount(row.drift)}>
          Since the last copy
        </Figure>
      </dl>
    </section>
  );
}

function VerificationSection({ source, row }: Props): ReactNode {
  const query = useLive<MigrationView>(`${sourcePath(source.name)}/migration`, VERIFICATION_POLL_MS);
  const verifying = useAction(() => verifySourceAction(source.name, [row.table]), circumstancesOf(source, query.data));
  const job = query.data?.verify;
  const isIncluded = job?.request.tables?.includes(row.table) ?? true;
  return (
    <Section
      title="Verify"
      actions={
        source.status !== "cut_over" && (
          <AdminOnly>
            <Button
              small
              icon={ListChecks}
              disabled={row.status === "dropped"}
              busy={verifying.isPending || (job?.status === "running" && isIncluded)}
              onClick={() => {
                verifying.mutate();
              }}
            >
              Verify this table
            </Button>
          </AdminOnly>
        )
      }
    >
      <div className="space-y-2">
        <RequestError error={verifying.error} />
        {job?.id === verifying.data?.id && job?.error && <ProblemNotice level="error" problem={job.error} />}
        <Loaded query={query} loading="Loading the last comparison…">
          {({ verifications }) => (
            <Verification row={row} last={verifications.find(({ table }) => table === row.table)} />
          )}
        </Loaded>
      </div>
    </Section>
  );
}
