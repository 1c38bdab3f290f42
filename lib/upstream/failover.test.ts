import { expect, test } from "vitest";
import { judgeFailover, type FailoverEvidence } from "./failover";
import { identityProblem } from "./identity";

const SECOND = "1\t0/10\tpromoted\n";
const recorded = {
  systemIdentifier: "1",
  databaseOid: 5,
  isPhysicalReplica: false,
  timeline: 2,
  timelineHistory: SECOND,
};
const found = { ...recorded, timeline: 3, timelineHistory: `${SECOND}2\t0/64\tpromoted\n` };
const slot: any = { confirmedFlush: 90n, invalidation: null, isSynced: true };
const standby = { isPhysicalReplica: true };

test.for<[string, string, Partial<FailoverEvidence>]>([
  ["follow", "the destination stands at the fork", {}],
  ["fail", "a copy has passed the fork", { furthest: 101n }],
  ["fail", "the slot is past the destination", { position: 89n }],
  ["fail", "the slot is invalid", { slot: { ...slot, invalidation: "wal_removed" } }],
  ["fail", "it descends from a sibling", { found: { ...found, timelineHistory: "1\t0/20\tx\n2\t0/64\tx\n" } }],
  ["fail", "the earlier history is not known", { recorded: { ...recorded, timelineHistory: null } }],
  ["fail", "it is another cluster", { found: { ...found, systemIdentifier: "2" } }],
  ["fail", "a standby upstream was promoted", { recorded: { ...recorded, ...standby } }],
  ["fail", "a standby upstream followed", { recorded: { ...recorded, ...standby }, found: { ...found, ...standby } }],
  ["wait", "the successor is not promoted yet", { found: { ...recorded, ...standby } }],
  ["fail", "it is a standby with no copy of the slot", { found: { ...recorded, ...standby }, slot: null }],
])("%s where %s", ([action, , changes]) => {
  const evidence = { recorded, found, slot, position: 100n, furthest: 100n, ...changes };
  expect(judgeFailover(identityProblem(evidence.recorded, evidence.found)!, evidence).action).toBe(action);
});
