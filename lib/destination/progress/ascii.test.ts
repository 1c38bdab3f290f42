import { expect, test } from "vitest";
import { fc } from "../../../test/support/properties";
import { fromAscii, toAscii } from "./ascii";

test("any text is stored as JSON in ASCII, and comes back the same", () => {
  const unit = fc.oneof(fc.string({ unit: "binary", maxLength: 1 }), fc.constantFrom("\x7f", "20ac", "\\", "\ud83d"));
  fc.assert(
    fc.property(fc.string({ unit }), (text) => {
      const stored = toAscii(JSON.stringify(text));
      expect(stored).toMatch(/^[ -\x7f]*$/);
      expect([fromAscii(JSON.parse(stored)), JSON.parse(fromAscii(stored))]).toEqual([text, text]);
    }),
  );
});
