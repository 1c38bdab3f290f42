"use client";

import Link from "next/link";
import type { ReactNode } from "react";
import { sourcePath, useLive } from "@/app/_client/queries";
import { Badge } from "@/app/_ui/badge";
import { formatCount, formatMoment } from "@/app/_ui/format";
import { pageText } from "@/app/_ui/problem-text";
import { Section } from "@/app/_ui/section";
import { Empty, Loaded, StaleBanner } from "@/app/_ui/states";
import type { AlertKind, AlertListView, AlertView } from "@/lib/domain/alerts";
import { Entry } from "./entry";

const SHOWN_MAX = 20;

const KIND_LABELS: Record<AlertKind, string> = {
  source_failed: "Failed",
  source_stalled: "Stalled",
  table_held: "Held",
  lag: "Lag",
  retained_wal: "Retained WAL",
  verify_difference: "Differs",
  copy_stalled: "Copy stalled",
  pgbouncer_paused: "PgBouncer paused",
};

export function AlertsSection(): ReactNode {
  const query = useLive<AlertListView>("/alerts");
  return (
    <>
      <StaleBanner query={query} />
      <Section
        flush
        title="Alerts"
        description="What is firing now. Webhooks hear when each begins and when it clears."
      >
        <Loaded query={query} loading="Loading the alerts…">
          {({ alerts }) => (alerts.length === 0 ? <Empty>Nothing is firing.</Empty> : <AlertList alerts={alerts} />)}
        </Loaded>
      </Section>
    </>
  );
}

function AlertList({ alerts }: { alerts: AlertView[] }): ReactNode {
  return (
    <ul>
      {alerts.slice(0, SHOWN_MAX).map(({ kind, source, table, since, detail }) => (
        <Entry
          key={JSON.stringify([source, kind, table])}
          title={
            <>
              <Badge tone={kind === "source_failed" || kind === "verify_difference" ? "bad" : "warn"}>
                {KIND_LABELS[kind]}
              </Badge>
              <Link href={sourcePath(source)} className="text-accent hover:underline">
                {source}
              </Link>
              {table}
            </>
          }
          facts={`Since ${formatMoment(since)}. ${pageText(detail)}`}
        />
      ))}
      {alerts.length > SHOWN_MAX && (
        <li className="border-t px-4 py-3 text-muted">and {formatCount(alerts.length - SHOWN_MAX)} more</li>
      )}
    </ul>
  );
}
