import { expect, test } from "vitest";
import { addNotCarried, blockedProblem } from "./not-carried";

const item = (code: string, n = 0) => ({ code, message: `${code} ${n}.`, sql: null });
const many = (code: string, count: number) => Array.from({ length: count }, (_, n) => item(code, n));

test("an unknown code blocks, the user's own choice does not, and accepting one code passes no other", () => {
  const list = addNotCarried([], [item("tables_not_chosen"), item("novel"), item("owners")]);
  expect(blockedProblem(list, [])).toMatchObject({ code: "not_carried", hint: expect.stringContaining("novel") });
  expect(blockedProblem(list, ["novel"])).toMatchObject({ message: "owners 0." });
  expect(blockedProblem(list, ["novel", "owners"])).toBeNull();
});

test("a list that is cut short loses no code that blocks, and still says so after more has been added", () => {
  const long = addNotCarried([], [...many("needs_table", 300), ...many("differs", 300), item("owners")]);
  const list = addNotCarried(long, []);
  expect(list).toHaveLength(202);
  expect(list.at(-1)).toMatchObject({ code: "more" });
  expect(blockedProblem(list, ["differs"])).toMatchObject({ message: "owners 0." });
});
