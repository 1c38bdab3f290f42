import { expect, test } from "vitest";
import { fc } from "../../test/support/properties";
import { FrameSplitter } from "./frames";

test("messages are the same however the network cuts them", () => {
  const payloads = fc.array(fc.uint8Array({ maxLength: 40 }).map((bytes) => Buffer.from(bytes)));
  fc.assert(
    fc.property(payloads, fc.array(fc.integer({ min: 1, max: 60 }), { minLength: 1 }), (sent, cuts) => {
      const stream = Buffer.concat(sent.flatMap((payload) => [Buffer.of(0x64, 0, 0, 0, 4 + payload.length), payload]));
      const received: Buffer[] = [];
      const splitter = new FrameSplitter((_, bytes, start, end) => received.push(bytes.subarray(start, end)));
      for (let offset = 0, turn = 0; offset < stream.length; turn++)
        splitter.push(stream.subarray(offset, (offset += cuts[turn % cuts.length]!)));
      expect(received).toEqual(sent);
    }),
    { numRuns: 1000 },
  );
});
