import { expect, test } from "vitest";
import { formatMoment } from "./format";
import { describeFault, inPageWords } from "./problem-text";

test("a bound is given in the field's unit, as a value that the API takes", () => {
  const fault = { field: "", message: "Too small" };
  expect(describeFault({ ...fault, minimum: 1024 }, 2 ** 20)).toBe("Give at least 0.001.");
  expect(describeFault({ ...fault, maximum: 86_400 })).toBe("Give at most 86,400.");
});

test("a page gets no word of JSON, no job's id and no time in UTC", () => {
  const fields = [{ field: "pause_seconds_max", message: "Too big", maximum: 60 }];
  expect(inPageWords({ code: "invalid_request", message: "…", hint: "Send a JSON object.", fields })).toMatchObject({
    message: "Pause seconds max: Give at most 60.",
    hint: "Correct that, and try again.",
  });
  expect(inPageWords({ code: "refresh_running", message: "", hint: "Its id is 7." }).hint).not.toContain("7");
  const at = "2026-03-04T05:06:07.089Z";
  expect(inPageWords({ code: "upstream_written", message: `Seen at ${at}.`, hint: "" }).message).toBe(
    `Seen at ${formatMoment(at)}.`,
  );
});
