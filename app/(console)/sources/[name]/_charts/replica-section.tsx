import type { ReactNode } from "react";
import type { LiveSource } from "@/app/_client/live-source";
import { formatBytes, formatSeconds, labelOf } from "@/app/_ui/format";
import { Section } from "@/app/_ui/section";
import { addressOf, Figure } from "../../../_sources/figures";
import { isLive } from "../../../_sources/health";

const NOT_KNOWN = "–";

function Leg({
  label,
  seconds,
  bytes,
  children,
}: {
  label: string;
  seconds?: number | null;
  bytes?: number | null;
  children: ReactNode;
}): ReactNode {
  return (
    <Figure label={label} value={seconds == null ? NOT_KNOWN : formatSeconds(seconds)}>
      {bytes == null ? "Not known now" : `${formatBytes(bytes)} behind `}
      {bytes != null && children}
    </Figure>
  );
}

/** A standby upstream's figures, beside the chart of its two legs. */
export function ReplicaSection({
  source,
  actions,
  children,
}: {
  source: LiveSource;
  actions: ReactNode;
  children: ReactNode;
}): ReactNode {
  const { primary } = source.definition;
  const replica = isLive(source) && !source.upstream.is_silent ? source.upstream.replica : null;
  const isCutOff = replica?.receiver_status === "stopped";
  return (
    <Section
      title="Replica"
      description={`The upstream is a standby${primary ? ` of ${addressOf(primary)}` : ""}, so a change travels two legs.`}
      actions={actions}
    >
      <div className="grid gap-4 lg:grid-cols-[1fr_2fr]">
        <dl className="grid grid-cols-2 content-start gap-4">
          <Figure
            label="Receiver"
            value={
              replica ? (
                <span className={isCutOff ? "text-warn" : ""}>{labelOf(replica.receiver_status)}</span>
              ) : (
                NOT_KNOWN
              )
            }
          >
            {replica && (isCutOff ? "Cut off from its primary" : `Received ${replica.received_offset ?? ""}`)}
          </Figure>
          <Figure
            label="Replay"
            value={replica ? replica.replay_paused ? <span className="text-warn">Paused</span> : "Running" : NOT_KNOWN}
          >
            {replica && `Timeline ${String(source.upstream.timeline)}`}
          </Figure>
          <Leg label="Primary to standby" seconds={replica?.replay_lag_seconds} bytes={replica?.replay_lag_bytes}>
            {replica?.primary_offset === null ? "what it has received" : "the primary"}
          </Leg>
          <Leg
            label="Standby to destination"
            seconds={replica && source.lag_seconds}
            bytes={replica && source.lag_bytes}
          >
            the standby
          </Leg>
        </dl>
        {children}
      </div>
    </Section>
  );
}
