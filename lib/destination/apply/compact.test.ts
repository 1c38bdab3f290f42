import { expect, test } from "vitest";
import { message, unchanged, valuesOf, type Value } from "../../../test/support/pgoutput";
import { fc } from "../../../test/support/properties";
import { ChangeList } from "../../pgoutput/change-list";
import { Decoder } from "../../pgoutput/decoder";
import type { RowChange } from "../../pgoutput/messages";
import type { Rows } from "../../pgoutput/packed-rows";
import { compactKeyed, compactKeyless, lastOfEachNumber } from "./compact";
import { encodeCopyText } from "./encode";

function decodeAll(messages: Buffer[], identity = "d") {
  const decoder = new Decoder();
  decoder.decode(message.relation(1, ["id", "a", "b"], identity));
  decoder.decode(message.begin(1n));
  return messages.map((bytes) => decoder.decode(bytes) as RowChange);
}

const small = fc.nat(5).map(String);
const cell = fc.oneof(small, fc.constant(null), fc.constant(unchanged)) as fc.Arbitrary<Value>;
const moves = fc.array(fc.record({ key: small, newKey: small, deletes: fc.boolean(), a: cell, b: cell }), {
  maxLength: 40,
});
/** Only a value that is there can stay unchanged. */
const sendable = (values: Value[], old?: Value[]) =>
  values.map((value, at) => (value === unchanged && !old?.[at] ? "fresh" : value));
const overlay = (values: Value[], old: Value[]) => values.map((value, at) => (value === unchanged ? old[at]! : value));
const initial = (): Value[][] => [
  ["0", "x", null],
  ["1", "y", "z"],
  ["2", "y", "z"],
];

test("the net effect on a keyed table equals applying in order", () => {
  fc.assert(
    fc.property(moves, (steps) => {
      const inOrder = new Map(initial().map((row) => [row[0], row]));
      const messages = steps.map(({ key, newKey, deletes, a, b }) => {
        const old = inOrder.get(key);
        inOrder.delete(key);
        if (old && deletes) return message.delete(1, [key, null, null]);
        const row = sendable([old && !inOrder.has(newKey) ? newKey : key, a, b], old);
        inOrder.set(row[0], overlay(row, old ?? []));
        return old ? message.update(1, row[0] === key ? null : [key, null, null], row) : message.insert(1, row);
      });

      const { deletes, updates, inserts } = compactKeyed(decodeAll(messages), [0])!;
      const untouched = new Map(initial().map((row) => [row[0], row]));
      const take = (stored: Value[]) => {
        const row = untouched.get(stored[0]);
        expect(untouched.delete(stored[0])).toBe(true);
        return row!;
      };
      for (const stored of deletes) take(valuesOf(stored));
      const updated = updates.map(({ stored, row, movesKey }) => {
        if (!movesKey) expect(valuesOf(stored)[0]).toBe(valuesOf(row)[0]);
        return overlay(valuesOf(row), take(valuesOf(stored)));
      });
      expect([...untouched.values(), ...updated, ...inserts.map(valuesOf)].sort()).toEqual(
        [...inOrder.values()].sort(),
      );
    }),
    { numRuns: 1000 },
  );
});

test("the net effect on a table with no key equals applying in order", () => {
  fc.assert(
    fc.property(moves, (steps) => {
      const inOrder = initial();
      const messages = steps.map(({ key, deletes, a, b }) => {
        const [old] = inOrder.splice(Number(key), 1);
        if (old && deletes) return message.delete(1, old);
        const row = sendable(["1", a, b], old);
        inOrder.push(overlay(row, old ?? []));
        return old ? message.update(1, old, row) : message.insert(1, row);
      });

      const { deletes, inserts } = compactKeyless(decodeAll(messages, "f"));
      const rows = initial().map((row) => JSON.stringify(row));
      for (const { row, count } of deletes)
        for (let left = count; left > 0; left--) {
          expect(rows).toContain(JSON.stringify(valuesOf(row)));
          rows.splice(rows.indexOf(JSON.stringify(valuesOf(row))), 1);
        }
      expect([...rows, ...inserts.map((row) => JSON.stringify(valuesOf(row)))].sort()).toEqual(
        inOrder.map((row) => JSON.stringify(row)).sort(),
      );
    }),
    { numRuns: 1000 },
  );
});

test("two rows under one key are left to in-order apply", () => {
  expect(
    compactKeyed(decodeAll([message.insert(1, ["1", "a", "a"]), message.insert(1, ["1", "b", "b"])]), [0]),
  ).toBeNull();
});

test("COPY text escapes what COPY would read as syntax", () => {
  const rows = decodeAll([message.insert(1, ["\\.", "skipped", "a\tb\r\n"]), message.insert(1, [null, "skipped", ""])]);
  expect(
    encodeCopyText(
      rows.map(({ after }) => after!),
      [0, 2],
    ).toString(),
  ).toBe("\\\\.\ta\\tb\\r\\n\n\\N\t\n");
});

test("the short way for updates by a number gives the same rows, or declines", () => {
  const key = fc.oneof(
    { weight: 60, arbitrary: fc.constantFrom("1", "2", "9", "10", "4294967297", "99999999999") },
    fc.constantFrom("0", "-1", "01", "1.0", "x", "999999999999999", "9007199254740993"),
  );
  const value = fc.oneof({ weight: 60, arbitrary: fc.oneof(small, fc.constant(null)) }, fc.constant(unchanged));
  const update = fc.record({ key, a: value, moves: fc.nat(60).map((one) => one === 0) });
  let taken = 0;
  fc.assert(
    fc.property(fc.array(update, { minLength: 1, maxLength: 20 }), (updates) => {
      const changes = decodeAll(
        updates.map(({ key, a, moves }) => message.update(1, moves ? [null, "7", null] : null, [a, key, "b"])),
      );
      const list = new ChangeList();
      for (const change of changes) list.push(change);
      expect(list.plainRows("insert")).toBeNull();
      const plain = list.plainRows("update");
      expect(plain === null).toBe(updates.some(({ a, moves }) => moves || a === unchanged));
      const rows = plain && lastOfEachNumber(plain, 1);
      if (!rows) return;
      taken++;
      const lines = (some: Rows) => encodeCopyText(some, [0, 1, 2]).toString().split("\n").sort();
      expect(lines(rows)).toEqual(lines(compactKeyed(changes, [1])!.updates.map(({ row }) => row)));
    }),
    { numRuns: 500 },
  );
  expect(taken).toBeGreaterThan(100);
});
