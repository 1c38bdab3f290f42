import clsx from "clsx";
import type { ReactNode } from "react";
import type { JobStatus } from "@/lib/domain/jobs/job";
import type { ExportStatus, SourceStatus } from "@/lib/domain/source/report";
import type { WorkerStatus } from "@/lib/domain/views/view";
import { labelOf } from "./format";

const TONES = {
  good: "bg-good/10 text-good",
  busy: "bg-busy/10 text-busy",
  warn: "bg-warn/10 text-warn",
  bad: "bg-bad/10 text-bad",
  idle: "bg-sunken text-muted",
};

export type Tone = keyof typeof TONES;
type Status = SourceStatus | ExportStatus | WorkerStatus | JobStatus;

const STATUS_TONES: Record<Status, Tone> = {
  running: "good",
  streaming: "good",
  ready: "good",
  succeeded: "good",
  starting: "busy",
  snapshotting: "busy",
  catching_up: "busy",
  stalled: "warn",
  held: "warn",
  silent: "warn",
  failed: "bad",
  crashed: "bad",
  pending: "idle",
  paused: "idle",
  stopped: "idle",
  dropped: "idle",
  cut_over: "idle",
};

export function badgeClass(tone: Tone): string {
  return clsx(
    "inline-flex h-6 items-center gap-1.5 rounded-full px-2 text-xs font-medium whitespace-nowrap",
    TONES[tone],
  );
}

export function Badge({ tone, children }: { tone: Tone; children: ReactNode }): ReactNode {
  return <span className={badgeClass(tone)}>{children}</span>;
}

export function StatusBadge({ status, tone = STATUS_TONES[status] }: { status: Status; tone?: Tone }): ReactNode {
  return (
    <Badge tone={tone}>
      <span aria-hidden className="size-1.5 rounded-full bg-current" />
      {labelOf(status)}
    </Badge>
  );
}
