import { expect, test } from "vitest";
import { mayTakeLease } from "./lease";

const external = (quietSeconds: number) => ({ isForked: false, quietSeconds });
const forked = (quietSeconds: number) => ({ isForked: true, quietSeconds });
const spare = { isForked: false, contactSeconds: Infinity };
const child = { isForked: true, contactSeconds: Infinity };

test.each([
  ["a free lease, even just after an outage", null, { ...spare, contactSeconds: 0 }, true],
  ["a holder that reports", external(5.9), spare, false],
  ["a holder that has stopped reporting", external(6), spare, true],
  ["a holder that could not report, as the store was down", external(600), { ...spare, contactSeconds: 5 }, false],
  ["a holder that has not come back with the store", external(600), { ...spare, contactSeconds: 6 }, true],
  ["an earlier supervisor's worker", forked(0), child, true],
  ["a spare that has replaced the supervisor's worker", external(1), child, false],
  ["the supervisor's worker, for a spare", forked(1), spare, false],
  ["the supervisor's frozen worker, for a spare", forked(7), spare, true],
])("%s", (_, holder, claimant, mayTake) => {
  expect(mayTakeLease(holder, claimant)).toBe(mayTake);
});
