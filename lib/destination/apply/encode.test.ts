import { expect, test } from "vitest";
import { fc } from "../../../test/support/properties";
import type { Tuple } from "../../pgoutput/tuple";
import { encodeCopyText, encodeTextArrays } from "./encode";

const byte = fc.oneof(fc.constantFrom(9, 10, 13, 14, 0x5c, 0x5d, 0x89, 0xdc), fc.integer({ min: 1, max: 255 }));
const value = fc.option(fc.array(byte, { maxLength: 40, size: "max" }).map((bytes) => Buffer.from(bytes)));
const table = fc.record({ rows: fc.array(fc.tuple(value, value, value)), indexes: fc.subarray([0, 1, 2]) });

function int32(number: number) {
  const bytes = Buffer.alloc(4);
  bytes.writeInt32BE(number);
  return bytes;
}

function tupleOf(values: (Buffer | null)[]): Tuple {
  const columns = values.flatMap((each) => (each ? [Buffer.from("t"), int32(each.length), each] : [Buffer.from("n")]));
  const bytes = Buffer.concat([Buffer.from("xyz"), ...columns]);
  return { bytes, start: 3, end: bytes.length, hasUnchanged: false };
}

test("COPY's text escapes exactly the four bytes that need it, wherever in a word they lie", () => {
  const ESCAPES: Record<string, string> = { "\t": "\\t", "\n": "\\n", "\r": "\\r", "\\": "\\\\" };
  const field = (bytes?: Buffer | null) =>
    bytes?.toString("latin1").replace(/[\t\n\r\\]/g, (c) => ESCAPES[c]!) ?? "\\N";
  fc.assert(
    fc.property(table, ({ rows, indexes }) => {
      expect(encodeCopyText(rows.map(tupleOf), indexes).toString("latin1")).toBe(
        rows.map((row) => `${indexes.map((index) => field(row[index])).join("\t")}\n`).join(""),
      );
    }),
    { numRuns: 300 },
  );
});

test("an array holds each value of its column", () => {
  fc.assert(
    fc.property(table, ({ rows, indexes }) => {
      const expected = indexes.map((index) => {
        const values = rows.map((row) => row[index]);
        const hasNull = values.includes(null);
        const elements = values.flatMap((each) => (each ? [int32(each.length), each] : [int32(-1)]));
        return [
          Buffer.concat([...[1, Number(hasNull), 25, rows.length, 1].map(int32), ...elements]).toString("hex"),
          hasNull,
        ];
      });
      const arrays = encodeTextArrays(rows.map(tupleOf), indexes);
      expect(arrays.map(({ bytes, hasNull }) => [bytes.toString("hex"), hasNull])).toEqual(expected);
    }),
    { numRuns: 300 },
  );
});
