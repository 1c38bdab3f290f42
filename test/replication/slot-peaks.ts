import type { Side } from "../support/rig";
import { until } from "../support/until";

const IN_USE = `SELECT (SELECT count(*)::int FROM pg_replication_slots) AS slots,
  (SELECT count(*)::int FROM pg_stat_replication) AS senders`;

/** Samples a server's slots and WAL senders until the result is called, which gives the most that were in use. */
export async function samplePeaks(side: Side) {
  const session = await side.session();
  const peaks = { slots: 0, senders: 0 };
  let isOver = false;
  const sample = async () => {
    const { slots, senders } = (await session.query(IN_USE)).rows[0];
    Object.assign(peaks, { slots: Math.max(peaks.slots, slots), senders: Math.max(peaks.senders, senders) });
  };
  // A test that fails ends the session, and with it the sampling.
  const sampling = until("the sampling ends", () => sample().then(() => isOver, String), 180, 5);
  return async () => {
    isOver = true;
    if ((await sampling) !== true) throw new Error(`The sampling failed: ${await sampling}`);
    return peaks;
  };
}
