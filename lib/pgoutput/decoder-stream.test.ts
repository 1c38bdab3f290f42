/** The decoder behind the frame splitter, on whole streams with every kind of message. */
import { expect, test } from "vitest";
import { message, unchanged, valuesOf, type Value } from "../../test/support/pgoutput";
import { fc } from "../../test/support/properties";
import { FrameSplitter } from "../postgres/frames";
import { encodeFrame } from "../postgres/raw-command";
import { Decoder } from "./decoder";
import { DecodeError, type Message } from "./messages";

const text = fc.string({ unit: "binary" });
const value = fc.oneof(text, fc.constant(null), fc.constant(unchanged)) as fc.Arbitrary<Value>;
const lsn = fc.bigInt(0n, 2n ** 64n - 1n);

/** Each message with what it must be read as. */
const transaction = fc
  .tuple(
    fc.nat(2 ** 32 - 1),
    fc.array(
      text.filter((name) => !name.includes("\0")),
      { maxLength: 4 },
    ),
    lsn,
    lsn,
  )
  .chain(([oid, columns, commitLsn, endLsn]) => {
    const row = fc.array(value, { minLength: columns.length, maxLength: columns.length });
    const change = fc.oneof(
      row.map((after) => [message.insert(oid, after), ["insert", oid, commitLsn, null, after]]),
      fc.tuple(fc.option(row), row).map((rows) => [message.update(oid, ...rows), ["update", oid, commitLsn, ...rows]]),
      row.map((before) => [message.delete(oid, before), ["delete", oid, commitLsn, before, null]]),
      fc.constant([message.truncate([oid, oid]), ["truncations", oid, oid]]),
    );
    return fc
      .array(change, { maxLength: 5 })
      .map((changes) => [
        [message.begin(commitLsn), ["begin", commitLsn]],
        [message.relation(oid, columns), ["relation", oid, columns]],
        ...changes,
        [message.commit(commitLsn, endLsn), ["commit", endLsn]],
      ]);
  });
const stream = fc.array(transaction, { minLength: 1, maxLength: 3 }).map((all) => all.flat() as [Buffer, unknown][]);

function meaningOf(read: Message): unknown[] {
  if (read.kind === "begin") return [read.kind, read.commitLsn];
  if (read.kind === "commit") return [read.kind, read.endLsn];
  if (read.kind === "relation") return [read.kind, read.oid, read.columns.map(({ name }) => name)];
  if (read.kind === "truncations") return [read.kind, ...read.truncations.map(({ relation }) => relation.oid)];
  if (read.kind === "ignored") return [read.kind];
  const rows = [read.before, read.after].map((row) => row && valuesOf(row));
  return [read.kind, read.relation.oid, read.commitLsn, ...rows];
}

test("a stream is read the same under any split", () => {
  const cuts = fc.array(fc.oneof(fc.integer({ min: 1, max: 7 }), fc.integer({ min: 1, max: 300 })), { minLength: 1 });
  fc.assert(
    fc.property(stream, cuts, (sent, lengths) => {
      const wire = Buffer.concat(sent.map(([bytes]) => encodeFrame("d", bytes)));
      const decoder = new Decoder();
      const read: Message[] = [];
      const splitter = new FrameSplitter((_, bytes, start, end) => read.push(decoder.decode(bytes, start, end)));
      for (let offset = 0, turn = 0; offset < wire.length; turn++)
        splitter.push(Buffer.from(wire.subarray(offset, (offset += lengths[turn % lengths.length]!))));
      // Only now, since changes are used long after later chunks have come.
      expect(read.map(meaningOf)).toEqual(sent.map(([, meaning]) => meaning));
    }),
    { numRuns: 300 },
  );
});

test("a damaged message of any kind is refused or read from its own bytes alone", () => {
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(0, 0x7f, 0x80, 0xff, ...Buffer.from("BCRIUDTNKOtnu")));
  const damage = fc.array(fc.tuple(fc.nat(), fc.nat(2), fc.array(byte, { maxLength: 4 })), {
    minLength: 1,
    maxLength: 3,
  });
  fc.assert(
    fc.property(stream, fc.nat(), damage, (sent, pick, splices) => {
      const place = pick % sent.length;
      const damaged = [...sent[place]![0]];
      for (const [at, removed, added] of splices) damaged.splice(at % (damaged.length + 1), removed, ...added);

      const readBetween = (neighbours: Buffer) => {
        const decoder = new Decoder();
        for (const [bytes] of sent.slice(0, place)) decoder.decode(bytes);
        const bytes = Buffer.concat([neighbours, Buffer.from(damaged), neighbours]);
        try {
          return meaningOf(decoder.decode(bytes, neighbours.length, neighbours.length + damaged.length));
        } catch (error) {
          expect(error).toBeInstanceOf(DecodeError);
          return "refused";
        }
      };
      const alone = readBetween(Buffer.alloc(0));
      expect([readBetween(Buffer.alloc(64)), readBetween(Buffer.alloc(64, "n"))]).toEqual([alone, alone]);
    }),
    { numRuns: 1500 },
  );
});
