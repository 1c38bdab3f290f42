import { expect, test } from "vitest";
import { formatBytes, formatSeconds } from "./format";

test.each([
  [0, "0 B"],
  [1023, "1,023 B"],
  [1024, "1 KiB"],
  [1536, "1.5 KiB"],
  [10 * 1024 ** 3, "10 GiB"],
])("%d bytes read %s", (bytes, text) => {
  expect(formatBytes(bytes)).toBe(text);
});

test.each([
  [0, "0 s"],
  [0.042, "42 ms"],
  [0.9999, "1 s"],
  [12.34, "12.3 s"],
  [150, "2.5 min"],
  [3 * 86_400, "3 d"],
])("%d seconds read %s", (seconds, text) => {
  expect(formatSeconds(seconds)).toBe(text);
});
