import { expect, test } from "vitest";
import { preflight } from "../../lib/operations/preflight/preflight";
import { updateSource } from "../../lib/operations/sources/update-source";
import { blockers, cutOver, follow } from "../cutover/mending";
import { OWNER, useRig, type Pair } from "../support/rig";

const rig = useRig();
const TABLE = "CREATE TABLE word (id int PRIMARY KEY, spelling text); INSERT INTO word VALUES (1, 'Über')";

async function localeCheck({ store, name, up, down }: Pair, changes: object = {}) {
  const { checks } = await preflight(store, { name, upstream_url: up.url, destination_url: down.url, ...changes });
  return checks.find(({ code }) => code === "locale")!;
}

test.each([
  "LOCALE_PROVIDER icu ICU_LOCALE 'sv_SE' ICU_RULES '&a < z'",
  "LOCALE_PROVIDER builtin BUILTIN_LOCALE 'C.UTF-8'",
])("%s is refused, and the database that preflight advises fits", async (locale) => {
  const pair = await rig.pair(TABLE, { database: `TEMPLATE template0 ${locale}` });
  const refusal = await localeCheck(pair);
  expect(refusal).toMatchObject({ level: "error", fix_on: "destination" });
  await expect(pair.create()).rejects.toMatchObject({ problem: { code: "locale" } });
  await rig.destination.psql("postgres", refusal.fix!);
  const destination_url = rig.destination.url(`${pair.down.database}_new`, OWNER);
  expect(await localeCheck(pair, { destination_url })).toMatchObject({ level: "ok" });
});

test("another encoding is no other locale", async () => {
  const pair = await rig.pair("", { database: "TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'POSIX'" });
  expect(await localeCheck(pair)).toMatchObject({ level: "ok" });
});

test("a change of locale that is allowed warns, replicates and does not block", async () => {
  const pair = await rig.pair(TABLE, { database: "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'de'" });
  expect(await localeCheck(pair, { allow_locale_change: true })).toMatchObject({ level: "warning" });
  await (await pair.create({ allow_locale_change: true })).wait();
  expect(await pair.down.value("SELECT spelling FROM word")).toBe("Über");

  await updateSource(pair.store, pair.name, { allow_locale_change: false });
  const items = blockers(await cutOver(pair, { rehearse: true }));
  expect(items).toMatchObject([{ code: "locale", sql: expect.stringContaining("ICU_LOCALE 'de'") }]);
  await follow(pair, items[0]!);
  expect((await cutOver(pair, { rehearse: true })).result).toMatchObject({
    ready: true,
    not_carried: [{ code: "locale", blocks: false }],
  });
});
