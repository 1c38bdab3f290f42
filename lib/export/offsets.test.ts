import { expect, test } from "vitest";
import { fc } from "../../test/support/properties";
import { formatLsn, parseLsn } from "../domain/lsn";
import { LagClock } from "../worker/common/lag-clock";
import { committedOffset, withStatusChange, type StoredOffsets } from "./offsets";

test("an export is seeded from its own stored offset, and only one that never committed from the slot", () => {
  expect(committedOffset({ status: "streaming", offset: 20n, addedAt: 10n }, 90n)).toBe(90n);
  expect(committedOffset({ status: "held", offset: 50n, addedAt: 10n }, 90n)).toBe(50n);
  expect(committedOffset({ status: "catching_up", offset: 95n, addedAt: 10n }, 90n)).toBe(95n);
  expect(committedOffset({ status: "pending", offset: null, addedAt: 10n }, 90n)).toBe(10n);
});

test("an export that leaves the stream keeps the stream's position", () => {
  const streaming: StoredOffsets = { status: "streaming", offset: 20n, addedAt: 10n };
  expect(withStatusChange(streaming, { status: "held" }, 90n).offset).toBe(90n);
  expect(withStatusChange(streaming, {}, 90n).offset).toBe(20n);
  expect(withStatusChange<StoredOffsets>({ ...streaming, status: "held" }, { status: "dropped" }, 90n).offset).toBe(
    20n,
  );
});

test("no history of adds, copies, holds and drains moves a seed back, wherever the slot stands", () => {
  const step = fc.record({
    kind: fc.constantFrom("advance", "add", "load", "leave", "drain"),
    which: fc.nat(),
    by: fc.bigInt(0n, 50n),
  });
  fc.assert(
    fc.property(fc.array(step, { maxLength: 200, size: "max" }), (steps) => {
      let position = 100n;
      const exports: StoredOffsets[] = [];
      for (const { kind, which, by } of steps) {
        const before = exports.map((stored) => committedOffset(stored, position));
        const at = which % Math.max(1, exports.length);
        const stored = exports[at];
        const change = (patch: Partial<StoredOffsets>) => (exports[at] = withStatusChange(stored!, patch, position));
        if (kind === "advance") position += by;
        else if (kind === "add") exports.push({ status: "pending", offset: null, addedAt: position - by });
        else if (kind === "load" && stored?.status === "pending")
          change({ status: "catching_up", offset: position + by });
        else if (kind === "leave" && stored?.offset) change({ status: by % 2n ? "held" : "catching_up" });
        else if (kind === "drain" && stored?.offset && stored.offset <= position)
          change({ status: "streaming", offset: position });

        for (const [place, offset] of before.entries())
          expect(committedOffset(exports[place]!, position)).toBeGreaterThanOrEqual(offset);
      }
    }),
  );
});

test("an LSN survives printing", () => {
  expect(formatLsn(0x1016b3748n)).toBe("1/16B3748");
  fc.assert(fc.property(fc.bigInt(0n, 2n ** 64n - 1n), (lsn) => parseLsn(formatLsn(lsn)) === lsn));
  expect(() => parseLsn("16B3748")).toThrow("not an LSN");
});

test("lag is the age of the oldest position beyond an offset, and an idle source has none", () => {
  const clock = new LagClock();
  for (const [position, atMs] of [
    [10n, 1000],
    [20n, 2000],
    [20n, 3000],
    [15n, 1500],
  ] as const)
    clock.mark(position, atMs);
  expect([5n, 10n, 15n, 20n].map((offset) => clock.lagSeconds(offset, 9000))).toEqual([8, 7.5, 7, 0]);
});

test("the lag of an offset that stands still rises with the clock, however long", () => {
  const clock = new LagClock();
  const wrong = [];
  for (let second = 1; second < 20_000; second++) {
    clock.mark(BigInt(second), second * 1000);
    if (second > 101 && clock.lagSeconds(101n, second * 1000) !== second - 102) wrong.push(second);
  }
  expect(wrong).toEqual([]);
});
