import pg from "pg";
import { expect, test } from "vitest";
import type { ExportView } from "../../lib/domain/views/view";
import { refreshTables } from "../../lib/operations/jobs/refresh-tables";
import { pauseSource } from "../../lib/operations/sources/pause-source";
import { resumeSource } from "../../lib/operations/sources/resume-source";
import { expectVerified, useWires } from "../reporting/wire";
import { useRig, type Pair } from "../support/rig";
import { SEED, seededRandom } from "../support/seeded";
import { until } from "../support/until";
import { endCopies, expectNoLeftovers, isExpiry, restartsOf } from "./slow-copies";

const wired = useWires();
const rig = useRig();

const ROWS = 3000;
const FAULTS_MAX = 5;
/** An idle machine takes half a minute. */
const DISTURBED_SECONDS_MAX = 180;
const SLOW = { timeout: 480_000 };
/** Each table's key, as an expression of a number. */
const KEYS: Record<string, { columns: string; of: (n: string) => string }> = {
  plain: { columns: "id int", of: (n) => n },
  existing: { columns: "id int", of: (n) => n },
  whole_row: { columns: "id numeric", of: (n) => n },
  odd_text: { columns: "id text", of: (n) => `'{"é\\, ' || ${n}` },
  masked: { columns: "id text", of: (n) => `'SECRET ' || ${n}` },
  filtered: { columns: "id text", of: (n) => `CASE (${n}) % 2 WHEN 0 THEN 'SECRET ' ELSE 'Visible ' END || ${n}` },
};
const TABLES = Object.keys(KEYS);
const UNRULED = TABLES.slice(0, 4).map((name) => `public.${name}`);

const bodyOf = (name: string) =>
  `(${KEYS[name]!.columns}, part char(3) DEFAULT 'a', code int UNIQUE, n int, pad text, big text, PRIMARY KEY (id, part))`;

const SCHEMA = TABLES.map(
  (name) => `CREATE TABLE ${name} ${bodyOf(name)}; ALTER TABLE ${name} ALTER big SET STORAGE EXTERNAL;
    INSERT INTO ${name} SELECT ${KEYS[name]!.of("g")}, 'a', g, 0, repeat('x', 100), CASE g % 20 WHEN 0 THEN repeat(g::text, 1500) END
    FROM generate_series(1, ${ROWS}) g;`,
).join("");

/** Deletes and vacuums make room in every page, so that rows move both ways between the pages that were read and the rest. */
function randomWrite(random: () => number): string {
  const pick = <Item>(items: Item[]) => items[Math.floor(random() * items.length)]!;
  const table = pick(TABLES);
  const number = () => 1 + Math.floor(random() * ROWS * 1.1);
  const key = (n = number()) => KEYS[table]!.of(String(n));
  const [from, other] = [number(), number()];
  return pick([
    `INSERT INTO ${table} (id, code, big) VALUES (${key()}, ${number()}, repeat('y', 3000))`,
    `DELETE FROM ${table} WHERE code BETWEEN ${from} AND ${from + 3}`,
    `UPDATE ${table} SET n = n + 1, pad = repeat('z', ${number() % 400}) WHERE code BETWEEN ${from} AND ${from + 25}`,
    `UPDATE ${table} SET id = ${key(from + ROWS)} WHERE id = ${key(from - (from % 20))}`,
    `UPDATE ${table} SET id = ${key(other)}, part = 'b' WHERE id = ${key(from)}`,
    `UPDATE ${table} SET code = NULL WHERE code = ${from}; UPDATE ${table} SET code = ${from} WHERE code = ${other}`,
    `UPDATE ${table} SET n = -1 WHERE code < ${from}; SELECT 1 / 0`,
    `VACUUM ${table}`,
  ]);
}

/** A table that has stored no rows yet has nothing to go on from, so a fault rightly makes it start again. */
function isBeginning({ phase, status, refreshing, snapshot_records_staged: staged }: ExportView): boolean {
  if (phase === "copy") return staged === 0;
  return (status === "pending" || refreshing) && (phase === null || phase === "publish" || phase === "snapshot");
}

/** Writes and causes faults until no table is being copied. Gives how many faults there were. */
async function disturb(pair: Pair, random: () => number): Promise<number> {
  const faults = [
    () => pair.killWorker(),
    () => endCopies(pair.up),
    () => endCopies(pair.down),
    () => pair.up.run(`BEGIN; LOCK ${TABLES[Math.floor(random() * TABLES.length)]}; COMMIT`),
    () => pauseSource(pair.store, pair.name).then(() => resumeSource(pair.store, pair.name)),
  ];
  const writer = await pair.up.session();
  let [count, dueAtRows] = [0, 0];
  await until(
    "the copies end",
    async () => {
      for (let writes = 0; writes < 5; writes++)
        await writer.query(randomWrite(random)).catch((error: unknown) => {
          if (!(error instanceof pg.DatabaseError) || !/^2[23]/.test(error.code!)) throw error;
        });
      const { exports } = await pair.view();
      const copying = exports.filter(({ phase }) => phase === "copy");
      const staged = copying.reduce((sum, table) => sum + table.snapshot_records_staged, 0);
      if (staged > dueAtRows && count < FAULTS_MAX && !exports.some(isBeginning)) {
        await faults[Math.floor(random() * faults.length)]!();
        [count, dueAtRows] = [count + 1, staged + ROWS / 2];
      }
      return count > 0 && exports.every(({ status, refreshing }) => status === "streaming" && !refreshing);
    },
    DISTURBED_SECONDS_MAX,
    50,
  );
  return count;
}

test(
  `a copy and a refresh that are interrupted under random writes give the upstream's rows (seed ${SEED})`,
  SLOW,
  async () => {
    const random = seededRandom(SEED);
    const pair = await rig.pair(`${SCHEMA} ALTER TABLE whole_row REPLICA IDENTITY FULL`);
    await pair.down.run(`CREATE TABLE existing ${bodyOf("existing")}`);
    const wire = await wired(rig, pair, {
      table_rules: [
        { table: "masked", columns: { id: "hash" } },
        { table: "filtered", where: "id > 'T'" },
      ],
      copy_bytes_per_second_max: 700_000,
      copy_connections: 6,
      snapshot_seconds_max: 3,
    });
    const expectRight = async () => {
      await pair.expectEqual(UNRULED);
      await expectVerified(pair);
    };
    expect(await disturb(pair, random)).toBeGreaterThan(1);
    await expectRight();

    const { id } = await refreshTables(pair.store, pair.name, { tables: TABLES });
    expect(await disturb(pair, random)).toBeGreaterThan(1);
    expect(await pair.jobEnd(id)).toMatchObject({ status: "succeeded" });
    await expectRight();
    // A row that enters a filter comes without its unchanged large value, which only another reading has.
    const unavoidable = /^public.filtered: .* a new row without all of its values/;
    expect((await restartsOf(pair)).filter((restart) => !unavoidable.test(restart) && !isExpiry(restart))).toEqual([]);
    await expectNoLeftovers(pair);
    await wire.expectNoTraceOf("SECRET", "Visible");
  },
);
