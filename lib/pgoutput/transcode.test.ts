import { isUtf8 } from "node:buffer";
import { expect, test } from "vitest";
import { message, unchanged, type Value } from "../../test/support/pgoutput";
import { fc } from "../../test/support/properties";
import { transcode } from "./transcode";

/** Each byte of a UTF-8 message is read as a character of its own, of three bytes in UTF-8. */
const character = (byte: number) => String.fromCharCode(byte < 0x80 ? byte : 0x2000 + byte);
const UPPER_HALF = Array.from({ length: 128 }, (_, place) => Buffer.from(character(0x80 + place)));
const widen = (text: string) => [...Buffer.from(text)].map(character).join("");
const widenRow = (row: Value[]) => row.map((value) => (typeof value === "string" ? widen(value) : value));

const text = fc.string({ unit: "binary", maxLength: 100, size: "max" });
const row = fc.array(fc.oneof(text, fc.constant(null), fc.constant(unchanged))) as fc.Arbitrary<Value[]>;

test("names and values are converted, and no other byte", () => {
  const oid = 0x80_81_fe_ff;
  fc.assert(
    fc.property(row, row, fc.array(text.map((name) => name.replaceAll("\0", ""))), (old, values, names) => {
      const pairs = [
        [message.insert(oid, values), message.insert(oid, widenRow(values))],
        [message.update(oid, old, values), message.update(oid, widenRow(old), widenRow(values))],
        [message.delete(oid, old), message.delete(oid, widenRow(old))],
        [message.relation(oid, names), message.relation(oid, names.map(widen))],
        [message.truncate([oid]), message.truncate([oid])],
      ];
      for (const [sent, expected] of pairs)
        expect(transcode(sent!, UPPER_HALF).toString("hex")).toBe(expected!.toString("hex"));
    }),
  );
});

test("a byte that is no character never passes for one, whatever stands beside it", () => {
  const empty = message.insert(1, [""]);
  const upperByte = fc.integer({ min: 0x80, max: 0xff });
  fc.assert(
    fc.property(fc.array(upperByte, { minLength: 1, maxLength: 4 }), fc.array(upperByte), (bytes, more) => {
      const gaps = [bytes.at(-1), ...more];
      const upperHalf = UPPER_HALF.map((known, place) => (gaps.includes(0x80 + place) ? Buffer.alloc(0) : known));
      const sent = Buffer.concat([empty.subarray(0, -1), Buffer.of(bytes.length, ...bytes)]);
      expect(isUtf8(transcode(sent, upperHalf).subarray(empty.length))).toBe(false);
    }),
    { numRuns: 500, examples: [[[0xc3, 0x81], [0xc3]]] },
  );
});
