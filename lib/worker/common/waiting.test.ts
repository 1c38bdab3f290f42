import { getEventListeners } from "node:events";
import { expect, test } from "vitest";
import { childController } from "./waiting";

test("children follow their parent through one listener, with its reason", () => {
  const parent = new AbortController();
  const [first, second, third] = [1, 2, 3].map(() => childController(parent.signal));
  const grandchild = childController(third!.signal);
  expect(getEventListeners(parent.signal, "abort")).toHaveLength(1);
  first!.abort("its own");
  parent.abort("the parent's");
  const late = childController(parent.signal);
  expect([first, second, grandchild, late].map((child) => child!.signal.reason)).toEqual([
    "its own",
    "the parent's",
    "the parent's",
    "the parent's",
  ]);
});

test("the last child to end lets go of the parent, and a later one follows it again", () => {
  const parent = new AbortController();
  childController(parent.signal).abort();
  expect(getEventListeners(parent.signal, "abort")).toHaveLength(0);
  const later = childController(parent.signal);
  parent.abort();
  expect(later.signal.aborted).toBe(true);
});
