import { expect, it } from "vitest";
import { columns, printableDocument, renderLine, toned } from "./text";

const ODD = "a\x1b]0;title\x07\r\x7f\x9b\u202eb";

it("escapes control characters, also inside colour", () => {
  expect(renderLine([toned("red", "a\x1b[2J"), "\n\u202e"], true)).toBe("\x1b[31ma\\u001b[2J\x1b[39m\\u000a\\u202e");
});

it("escapes JSON without changing its value", () => {
  const shown = printableDocument(JSON.stringify([ODD], null, 2));
  expect(shown).toMatch(/^[ -~\n]+$/);
  expect(JSON.parse(shown)).toEqual([ODD]);
});

it("aligns by the width on the screen, and leaves out an empty column", () => {
  const lines = columns(
    ["A", "EMPTY", "B"],
    [
      ["注文", "", "1"],
      ["\t", "", "2"],
    ],
  );
  expect(lines.map((line) => renderLine(line, false))).toEqual(["A       B", "注文    1", "\\u0009  2"]);
});
