import { expect, test } from "vitest";
import { fc } from "../../test/support/properties";
import { bytesBehind, formatLsn, parseLsn } from "./lsn";

const half = fc.oneof(fc.bigInt(0n, 0xffffffffn), fc.constantFrom(0n, 1n, 0x80000000n, 0xffffffffn));
const lsn = fc.tuple(half, half).map(([high, low]) => (high << 32n) | low);

test("a position survives being printed and read, in either case and with leading zeros", () => {
  fc.assert(
    fc.property(lsn, (position) => {
      const text = formatLsn(position);
      const padded = text.replace(/\w+/g, (part) => part.padStart(8, "0"));
      expect([text, text.toLowerCase(), padded].map(parseLsn)).toEqual([position, position, position]);
    }),
    { numRuns: 1000 },
  );
});

test("lag is never negative, and is exact across the halves of a position", () => {
  fc.assert(
    fc.property(lsn, fc.maxSafeNat(), (position, bytes) => {
      expect(bytesBehind(position, position + BigInt(bytes))).toBe(bytes);
      expect(bytesBehind(position + BigInt(bytes), position)).toBe(0);
    }),
    { numRuns: 1000 },
  );
});

test("an LSN survives printing", () => {
  expect(formatLsn(0x1016b3748n)).toBe("1/16B3748");
  fc.assert(fc.property(fc.bigInt(0n, 2n ** 64n - 1n), (lsn) => parseLsn(formatLsn(lsn)) === lsn));
  expect(() => parseLsn("16B3748")).toThrow("not an LSN");
});
