import { expect, test } from "vitest";
import { message, unchanged, valuesOf, type Value } from "../../test/support/pgoutput";
import { fc } from "../../test/support/properties";
import { readChangeLog, writeChangeLog } from "./change-log";
import { Decoder } from "./decoder";
import { DecodeError, type Change, type RowChange } from "./messages";

const value = fc.oneof(fc.string({ unit: "binary" }), fc.constant(null), fc.constant(unchanged)) as fc.Arbitrary<Value>;
const row = fc.tuple(value, value);
const rowMessage = fc.oneof(
  row.map((values) => message.insert(1, values)),
  fc.tuple(fc.option(row), row).map(([old, values]) => message.update(1, old, values)),
  row.map((values) => message.delete(1, values)),
);

function inTransaction() {
  const decoder = new Decoder();
  decoder.decode(message.relation(1, ["id", "v"]));
  decoder.decode(message.begin(5n));
  return decoder;
}

test("values come back byte for byte", () => {
  fc.assert(
    fc.property(row, row, (old, values) => {
      const change = inTransaction().decode(message.update(1, old, values)) as RowChange;
      expect([valuesOf(change.before!), valuesOf(change.after!), change.commitLsn]).toEqual([old, values, 5n]);
      expect(change.after!.hasUnchanged).toBe(values.includes(unchanged));
    }),
  );
});

test("a table described again in the same way is the same relation, and a new shape is not", () => {
  const decoder = new Decoder();
  const first = decoder.decode(message.relation(1, ["id", "größe"]));
  expect(first).toMatchObject({
    columns: [
      { name: "id", isKey: true, typeModifier: -1 },
      { name: "größe", isKey: false },
    ],
  });
  expect(decoder.decode(message.relation(1, ["id", "größe"]))).toBe(first);
  expect(decoder.decode(message.relation(1, ["id"]))).not.toBe(first);
});

test("a message that is cut short or runs on is refused", () => {
  fc.assert(
    fc.property(rowMessage, fc.nat(), (bytes, cut) => {
      expect(() => inTransaction().decode(bytes, 0, cut % bytes.length)).toThrow(DecodeError);
      expect(() => inTransaction().decode(Buffer.concat([bytes, Buffer.of(0)]))).toThrow(DecodeError);
    }),
  );
});

test("damaged bytes give a DecodeError or a row inside the message, and nothing else", () => {
  fc.assert(
    fc.property(rowMessage, fc.nat(), fc.nat(255), (bytes, place, byte) => {
      bytes[place % bytes.length] = byte;
      let end = 0;
      try {
        end = (inTransaction().decode(bytes) as Partial<RowChange>).after?.end ?? 0;
      } catch (error) {
        expect(error).toBeInstanceOf(DecodeError);
      }
      expect(end).toBeLessThanOrEqual(bytes.length);
    }),
    { numRuns: 2000 },
  );
});

test("change logs read back as they were written, also when laid end to end", () => {
  const essence = (change: Change) => [
    change.kind,
    change.commitLsn,
    change.kind === "truncate" ? null : change.bytes.subarray(change.start, change.end),
  ];
  fc.assert(
    fc.property(fc.array(fc.oneof(rowMessage, fc.constant(message.truncate([1])))), fc.nat(), (messages, cut) => {
      const decoder = inTransaction();
      const changes = messages.flatMap((bytes, place) => {
        decoder.decode(message.begin(BigInt(place >> 1)));
        const decoded = decoder.decode(bytes);
        return decoded.kind === "truncations" ? decoded.truncations : (decoded as Change);
      });
      const at = cut % (changes.length + 1);
      const log = Buffer.concat([writeChangeLog(changes.slice(0, at)), writeChangeLog(changes.slice(at))]);
      expect(readChangeLog(log).map(essence)).toEqual(changes.map(essence));
    }),
  );
});
