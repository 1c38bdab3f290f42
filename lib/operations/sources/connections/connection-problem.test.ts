import { expect, test } from "vitest";
import { DefiniteError } from "../../../domain/problem";
import { connectionProblem } from "./connection-problem";

test("names an unknown host, also where the error is wrapped", () => {
  const cause = Object.assign(new Error("getaddrinfo ENOTFOUND db"), { code: "ENOTFOUND" });
  expect(connectionProblem("upstream", new Error(cause.message, { cause }))).toMatchObject({
    code: "unknown_host",
    message: "Tidemark cannot connect to the upstream: getaddrinfo ENOTFOUND db",
  });
});

test("keeps the code and the remedy of a problem that is already explained", () => {
  const pooler = new DefiniteError({ code: "pooler", message: "It is a pooler.", hint: "Use the direct address." });
  expect(connectionProblem("destination", pooler)).toMatchObject({ code: "pooler", hint: "Use the direct address." });
});
