import pg from "pg";
import { expect, test, vi } from "vitest";
import { TableFailure } from "../../destination/apply/apply-changes";
import { connectionError, judgeError, judgeSourceError, logIfBug } from "./errors";

function refusal(code: string) {
  return Object.assign(new pg.DatabaseError("refused", 0, "error"), { code });
}

test.each([
  ["57P01", "interrupted", "soon", "interrupted", "soon"],
  ["55P03", "table_locked", "soon", "interrupted", "soon"],
  ["40P01", "conflict", "soon", "interrupted", "soon"],
  ["23505", "constraint_violated", "slowly", "interrupted", "soon"],
  ["22001", "value_rejected", "slowly", "interrupted", "soon"],
  ["42501", "permission_denied", "slowly", "permission_denied", "never"],
  ["42P01", "table_error", "slowly", "interrupted", "soon"],
])("SQLSTATE %s is %s for a table", (state, code, retry, sourceCode, sourceRetry) => {
  expect(judgeError(new TableFailure("t", refusal(state)))).toMatchObject({ problem: { code }, retry });
  expect(judgeSourceError(refusal(state))).toMatchObject({ problem: { code: sourceCode }, retry: sourceRetry });
});

test("a TypeError is a bug wherever it is met, and only a bug's stack is logged", () => {
  const bug = new TypeError("x is not a function");
  const verdict = { problem: { code: "internal_error", message: bug.message }, retry: "few" };
  expect(judgeError(new TableFailure("t", bug))).toMatchObject(verdict);
  expect(judgeSourceError(connectionError("upstream", bug))).toMatchObject(verdict);
  expect(judgeSourceError(new Error("Connection terminated"))).toMatchObject({ problem: { code: "interrupted" } });

  const log = { error: vi.fn() };
  for (const error of [new TableFailure("t", bug), refusal("23505")]) logIfBug(log as any, error);
  expect(log.error.mock.calls).toEqual([[{ stack: bug.stack }, expect.stringContaining(bug.message)]]);
});
