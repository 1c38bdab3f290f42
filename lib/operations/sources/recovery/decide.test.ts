import { expect, test } from "vitest";
import { decideRecovery, type Evidence } from "./decide";

const STANDBY = { systemIdentifier: "7", isPhysicalReplica: true, timeline: 1, timelineHistory: "" };
const PROMOTED = { ...STANDBY, isPhysicalReplica: false, timeline: 2, timelineHistory: "1\t0/100\tpromoted\n" };

/** The destination stands past the fork, on a server that has been restarted since. */
function methodOf({ restart = 0x80n, copiedAt = 0x50n, isSameRun = false, upstreamIdentity = STANDBY }) {
  const slot = { confirmedFlush: 0x180n, restart, reader: null, isFailover: false, isSynced: false };
  const evidence: Evidence = {
    source: { slot: "s", generation: 1, lastReported: { generation: 1, offset: "0/200" }, upstreamIdentity },
    destination: { generation: 1, position: 0x200n, copiedAt, lastCommit: null, publicationOids: [1] },
    upstream: {
      identity: PROMOTED,
      isSameRun,
      position: 0x300n,
      slot: { ...slot, invalidation: null, retainedWalBytes: 0 },
      publicationOids: [1],
    },
  };
  return decideRecovery(evidence).method;
}

test("past the fork, only a slot from before it or a server that never stopped is a proof", () => {
  expect(methodOf({})).toBe("continue");
  expect(methodOf({ restart: 0x140n })).toBe("resnapshot");
  expect(methodOf({ restart: 0x140n, isSameRun: true })).toBe("continue");
});

test("the slot says nothing of a table that was copied past the fork", () => {
  expect(methodOf({ copiedAt: 0x120n })).toBe("resnapshot");
  expect(methodOf({ copiedAt: 0x120n, isSameRun: true })).toBe("continue");
});

test("a timeline with the same number and another history is copied again", () => {
  expect(methodOf({ upstreamIdentity: { ...PROMOTED, timelineHistory: "1\t0/90\tpromoted\n" } })).toBe("resnapshot");
});
