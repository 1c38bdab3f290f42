import { expect, test } from "vitest";
import { CASES } from "../support/cases";
import { useRig } from "../support/rig";
import { sequencesOf } from "../support/sequence-positions";

/** Runs each script of test/cases between two versions, as a plain owner. */
export function testCases(from: number, to: number): void {
  const rig = useRig({ upstream: { major: from }, destination: { major: to } });

  test.for(CASES)("$name", async ({ name, before, after, database, majorMin }, { skip }) => {
    skip(majorMin > Math.min(rig.upstream.major, rig.destination.major));
    const pair = await (await rig.pair(before, { database })).create();
    await pair.expectEqual();
    await pair.up.run(after);
    await pair.expectEqual();
    expect(await sequencesOf(pair.down)).toMatchObject(await sequencesOf(pair.up));

    // A refresh would also end in equal tables, and hide a fault of the stream.
    if (name.startsWith("ddl-")) return;
    expect(await pair.eventCodes()).not.toContain("table_refreshed");
    expect((await pair.view()).exports.filter(({ drift }) => drift > 0)).toEqual([]);
  });
}
