import { expect, test } from "vitest";
import { supports } from "../../lib/postgres/features";
import { CASES } from "../support/cases";
import { OWNER, useRig, type Pair } from "../support/rig";
import { sequencesOf } from "../support/sequence-positions";

/** Where no extension is trusted, a superuser has to make them beforehand. */
async function createUntrustedExtensions({ up, down }: Pair, script: string): Promise<void> {
  for (const side of [up, down].filter(({ server }) => !supports(server.major, "trustedExtensions")))
    for (const [sql, schema] of script.matchAll(/^CREATE EXTENSION IF NOT EXISTS \w+(?: SCHEMA (\w+))?;/gm))
      await side.query(`CREATE SCHEMA IF NOT EXISTS ${schema ?? "public"} AUTHORIZATION ${OWNER}; ${sql}`);
}

/** Runs each script of test/cases between two versions, as a plain owner. */
export function testCases(from: number, to: number): void {
  const rig = useRig({ upstream: { major: from }, destination: { major: to } });

  test.for(CASES)("$name", async ({ name, before, after, database, majorMin }, { skip }) => {
    skip(majorMin > Math.min(rig.upstream.major, rig.destination.major));
    const pair = await rig.pair("", { database });
    await createUntrustedExtensions(pair, before);
    await pair.up.run(before);
    await pair.create();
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
