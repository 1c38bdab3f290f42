import { expect, test } from "vitest";
import { describePauseEstimate, withPausePart } from "./pause-estimate";

test("an estimate sums each cause once, and names the longest and those without a time", () => {
  const first = withPausePart(withPausePart(null, "keys", 9), "views", null);
  const estimate = withPausePart(withPausePart(first, "sequences", 0.5), "keys", 3);
  expect(estimate.seconds).toBe(3.7);
  expect(estimate.parts.map(({ cause }) => cause).slice(0, 3)).toEqual(["views", "keys", "sequences"]);
  expect(describePauseEstimate(estimate)).toMatch(
    /about 3.7 s, mostly for keys \(3(\.0)? s\), sequences .* on top: views\.$/,
  );
});
