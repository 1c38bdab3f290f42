/** The leg from a primary to its standby. A standby that gets nothing looks idle, so silence is never read as no lag. */
import { bytesBehind, formatLsn, type Lsn } from "../../../domain/lsn";
import type { Problem } from "../../../domain/problem";
import type { ReplicaReport } from "../../../domain/source/report";
import type { ReplicaState } from "../../../upstream/replica";
import { LagClock } from "../../common/lag-clock";

const LAGGING_SECONDS = 30;

function troubleOf({ receiver, isPaused }: ReplicaState, lagSeconds: number | null): Problem | null {
  if (receiver === null)
    return {
      code: "standby_cut_off",
      message: "The standby is not connected to its primary, so the destination may be behind by any amount.",
      hint: "Read the standby's log. Its primary may be down, or on a timeline that the standby cannot follow.",
    };
  if (isPaused)
    return {
      code: "replay_paused",
      message: "Replay is paused on the standby, so no change reaches the destination.",
      hint: "Run SELECT pg_wal_replay_resume() there.",
    };
  if (lagSeconds === null || lagSeconds < LAGGING_SECONDS) return null;
  return {
    code: "standby_lagging",
    message: `The standby is more than ${LAGGING_SECONDS} s behind its primary, and the destination with it.`,
    hint: "Check its network, its recovery_min_apply_delay, and whether its queries hold up replay.",
  };
}

export class ReplicaStatus {
  private readonly clock = new LagClock();

  /** `primaryPosition` is null where the primary cannot be asked; what the standby has received then stands in. */
  judge(
    state: ReplicaState,
    primaryPosition: Lsn | null,
    nowMs: number,
  ): { report: ReplicaReport; warning: Problem | null } {
    const { receiver, isPaused, received, replayed } = state;
    const newest = primaryPosition !== null && primaryPosition > received ? primaryPosition : received;
    this.clock.mark(newest, nowMs);
    const isKnown = primaryPosition !== null || receiver !== null;
    const lagSeconds = isKnown ? this.clock.lagSeconds(replayed, nowMs) : null;
    return {
      report: {
        receiver_status: receiver ?? "stopped",
        replay_paused: isPaused,
        primary_offset: primaryPosition === null ? null : formatLsn(newest),
        received_offset: formatLsn(received),
        replay_lag_bytes: isKnown ? bytesBehind(replayed, newest) : null,
        replay_lag_seconds: lagSeconds,
      },
      warning: troubleOf(state, lagSeconds),
    };
  }
}
