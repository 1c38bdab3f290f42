import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { GUESS_WINDOW_SECONDS, GuessLimit, WRONG_TOKENS_MAX } from "./guess-limit";

const short = { token: "the-token", secretKey: "key" };
const TOO_MANY = { status: 429, problem: { code: "too_many_attempts" } };

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

async function spentLimit(secrets = short) {
  const limit = new GuessLimit({ repeatsCount: false });
  for (let guess = 0; guess < WRONG_TOKENS_MAX; guess++)
    expect(await limit.isBuiltInToken(secrets, `guess ${guess}`, "here")).toBe(false);
  return limit;
}

test("only the whole token is accepted", async () => {
  const limit = new GuessLimit({ repeatsCount: true });
  expect(await limit.isBuiltInToken(short, "the-token", "here")).toBe(true);
  for (const wrong of ["", "the-toke", "the-token2", "THE-TOKEN"])
    expect(await limit.isBuiltInToken(short, wrong, "here")).toBe(false);
});

test("the limit holds for one address, and for one window", async () => {
  const limit = await spentLimit();
  await expect(limit.isBuiltInToken(short, "another", "here")).rejects.toMatchObject(TOO_MANY);
  expect(await limit.isBuiltInToken(short, "another", "there")).toBe(false);
  await vi.advanceTimersByTimeAsync(GUESS_WINDOW_SECONDS * 1000 + 1);
  expect(await limit.isBuiltInToken(short, "another", "here")).toBe(false);
});

test("a program that repeats one outdated token does not use the limit up", async () => {
  const limit = new GuessLimit({ repeatsCount: false });
  for (let repeat = 0; repeat < 5 * WRONG_TOKENS_MAX; repeat++)
    expect(await limit.isBuiltInToken(short, "outdated", "here")).toBe(false);
});

test("past the limit a short token is compared once a second, however many ask", async () => {
  const limit = await spentLimit();
  let accepted = 0;
  for (let request = 0; request < 100; request++)
    limit.isBuiltInToken(short, short.token, "here").then(
      () => accepted++,
      () => undefined,
    );
  await vi.advanceTimersByTimeAsync(2500);
  expect(accepted).toBe(3);
});

test("a long token is not slowed", async () => {
  const long = { ...short, token: "x".repeat(32) };
  const limit = await spentLimit(long);
  for (let request = 0; request < 10; request++)
    expect(await limit.isBuiltInToken(long, long.token, "here")).toBe(true);
});
