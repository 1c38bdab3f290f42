import { expect, test } from "vitest";
import { MIB } from "../../domain/limits";
import { READ_MEMORY_BYTES, isInflated, isWorthOverlapping, nextReadBounds, type FinishedRead } from "./bulk-sizing";

const START = BigInt(10_000 * MIB);

function spanOf(behindMib: number, rereadMib = 0) {
  return { restart: START - BigInt(rereadMib * MIB), confirmed: START, head: START + BigInt(behindMib * MIB) };
}

function finished(messages: number, bytesEach: number, walBytesEach: number): FinishedRead {
  return { messages, bytes: messages * bytesEach, walBytes: messages * walBytesEach };
}

const after = (last: FinishedRead) => ({ goal: START, last });

/** The reads of a backlog whose messages are all alike. */
function readsOf(behindMib: number, bytesEach: number, walBytesEach: number, rereadMib = 0) {
  const span = spanOf(behindMib, rereadMib);
  const reads: FinishedRead[] = [];
  const history = () => (reads.length > 0 ? { goal: span.head, last: reads.at(-1)! } : null);
  for (let bounds; (bounds = nextReadBounds(span, history())) !== null;) {
    const messages = Math.min(bounds.messagesMax, Math.ceil(Number(bounds.end - span.confirmed) / walBytesEach));
    span.confirmed += BigInt(messages * walBytesEach);
    span.restart += BigInt(messages * walBytesEach);
    reads.push(finished(messages, bytesEach, walBytesEach));
  }
  return reads;
}

test("a short backlog, or one with too much to decode again, is left to the protocol", () => {
  expect(nextReadBounds(spanOf(15), null)).toBeNull();
  expect(nextReadBounds(spanOf(900, 1025), null)).toBeNull();
  expect(nextReadBounds(spanOf(15), after(finished(1000, 64, 64)))).toBeNull();
});

test("reads begin with a few messages, grow, and go on to the head", () => {
  const messagesOf = (reads: FinishedRead[]) => reads.map(({ messages }) => messages);
  expect(messagesOf(readsOf(16, 64, 64))).toEqual([32, 512, 8192, 131_072, 122_336]);
  expect(messagesOf(readsOf(16, 64, 64, 64))).toEqual([32, 8192, 253_920]);
});

test.each([
  { bytesEach: 30, walBytesEach: 10 },
  { bytesEach: 2000, walBytesEach: 2000 },
  { bytesEach: MIB, walBytesEach: 4096 },
  { bytesEach: MIB, walBytesEach: MIB },
  { bytesEach: 64, walBytesEach: 65_536 },
])(
  "no read outgrows memory or 256 MiB of WAL at $bytesEach bytes from $walBytesEach",
  ({ bytesEach, walBytesEach }) => {
    for (const { bytes, walBytes } of readsOf(1000, bytesEach, walBytesEach)) {
      expect(bytes).toBeLessThan(READ_MEMORY_BYTES);
      expect(walBytes).toBeLessThanOrEqual(256 * MIB);
    }
  },
);

test("WAL that gave no output says nothing of what follows it", () => {
  const filler = { messages: 0, bytes: 0, walBytes: 256 * MIB };
  expect(nextReadBounds(spanOf(900), after(filler))).toEqual(nextReadBounds(spanOf(900), null));
  expect(isWorthOverlapping({ end: START, messagesMax: 32 }, filler)).toBe(false);
});

test("after one huge transaction the next read still moves", () => {
  expect(nextReadBounds(spanOf(900), after(finished(3, 500 * MIB, 0)))).toEqual({ end: START + 1n, messagesMax: 1 });
});

test("a read ahead grows from the one under way, but only to what fits", () => {
  const underWay = { end: spanOf(900).head, messagesMax: 131_072 };
  expect(nextReadBounds(spanOf(900), { ...after(finished(8192, 64, 64)), underWay })?.messagesMax).toBe(271_854);
});

test("only reads that the worker cannot take in at once are overlapped", () => {
  expect(isWorthOverlapping({ end: START, messagesMax: 8192 }, finished(512, 64, 64))).toBe(false);
  expect(isWorthOverlapping({ end: START, messagesMax: 131_072 }, finished(8192, 64, 64))).toBe(true);
});

test("output is inflated when there is much of it, and far more than WAL", () => {
  expect(isInflated(finished(10, MIB, 4096))).toBe(true);
  expect(isInflated(finished(100_000, 120, 30))).toBe(false);
  expect(isInflated(finished(4, 5000, 30))).toBe(false);
});
