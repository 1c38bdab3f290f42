import { expect, test } from "vitest";
import { isAdminToken, issueSession, isValidSession, SESSION_SECONDS, sessionCookieName } from "./credentials";

const secrets = { token: "the-token", secretKey: "the-key" };
const now = 1_800_000_000_000;

test("only the whole token is accepted, with or without the space that pasting adds", () => {
  expect(isAdminToken(secrets, " the-token\n")).toBe(true);
  for (const wrong of ["", "the-toke", "the-token2", "THE-TOKEN"]) expect(isAdminToken(secrets, wrong)).toBe(false);
});

test("a session is valid until it expires", () => {
  const session = issueSession(secrets, now);
  expect(isValidSession(secrets, session, now + SESSION_SECONDS * 1000 - 1)).toBe(true);
  expect(isValidSession(secrets, session, now + SESSION_SECONDS * 1000)).toBe(false);
});

test("a changed session, or one of another token or installation, is not valid", () => {
  const session = issueSession(secrets, now);
  for (const changed of [`9${session}`, session.slice(0, -1), "", secrets.token]) {
    expect(isValidSession(secrets, changed, now)).toBe(false);
  }
  expect(isValidSession({ ...secrets, token: "new-token" }, session, now)).toBe(false);
  expect(isValidSession({ ...secrets, secretKey: "other-key" }, session, now)).toBe(false);
});

test("two installations with one token have different cookies", () => {
  expect(sessionCookieName(secrets)).not.toBe(sessionCookieName({ ...secrets, secretKey: "other-key" }));
});
