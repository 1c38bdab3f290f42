import { expect, test } from "vitest";
import { columnsAsKey } from "./tuple";

function keyOf(value: string | null) {
  const header = value === null ? Buffer.from("n") : Buffer.from([0x74, 0, 0, 0, value.length]);
  const bytes = Buffer.concat([header, Buffer.from(value ?? ""), Buffer.from("777777777")]);
  return columnsAsKey({ bytes, start: 0, end: bytes.length, hasUnchanged: false }, [0]);
}

test("values that only look like the same number are different keys", () => {
  const values = [
    null,
    "",
    "0",
    "00",
    "7",
    "07",
    "7.0",
    "-7",
    "+7",
    " 7",
    "7e0",
    "9007199254740992",
    "9007199254740993",
  ];
  expect(new Set(values.map(keyOf)).size).toBe(values.length);
  expect(keyOf("999999999999999")).toBe(999_999_999_999_999);
});
