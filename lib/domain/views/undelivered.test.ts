import { expect, test } from "vitest";
import { describeUndelivered } from "./undelivered";

const table = (status: string, snapshot_committed = true) => ({ table: status, status, snapshot_committed });

test.each([
  [{ exports: [table("streaming"), table("dropped")] }, []],
  [{ status: "cut_over", exports: [table("held")] }, []],
  [{ status: "paused" }, [/^The source is paused: .* never arrive/]],
  [{ lag_seconds: 60 }, [/^The source is not current/]],
  [{ upstream: { replica: null, is_silent: true } }, [/^The source is not current/]],
  [{ exports: [table("held"), table("pending", false)] }, [/wait for held will never arrive/, /copy of pending/]],
])("what deleting a source with %j loses", (fields, losses) => {
  const source: any = { status: "running", lag_seconds: 0, upstream: { replica: null }, exports: [], ...fields };
  expect(describeUndelivered(source)).toEqual(losses.map((loss) => expect.stringMatching(loss)));
});
