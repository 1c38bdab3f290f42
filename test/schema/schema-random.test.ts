import { test } from "vitest";
import { listEvents } from "../../lib/operations/monitoring/list-events";
import { useRig } from "../support/rig";
import { expectSameDatabase } from "../support/schema-comparison";
import { SEED, seededRandom } from "../support/seeded";
import { RandomWork, START } from "./random-schema";

const ROUNDS = Number(process.env.TIDEMARK_TEST_ROUNDS ?? 4);
const STEPS_PER_ROUND = 60;
const DDL_SHARE = 0.3;

const rig = useRig({ upstream: { major: SEED % 2 === 0 ? 14 : 18 } });

test(`random DML and DDL with worker kills ends equal (seed ${SEED})`, { timeout: ROUNDS * 90_000 }, async () => {
  const random = seededRandom();
  const pair = await (await rig.pair(START)).create();
  const work = new RandomWork(await pair.up.session(), random);
  await pair.wait();
  let killed: number | undefined;
  for (let round = 0; round < ROUNDS; round++) {
    const killAt = round % 2 === 0 ? Math.floor(random() * STEPS_PER_ROUND) : null;
    for (let step = 0; step < STEPS_PER_ROUND; step++) {
      await work.step(DDL_SHARE);
      if (step === killAt) killed = await pair.killWorker(killed);
      // A short wait lets the worker get part of the way, so that the next change meets it at work.
      if (random() < 0.15) await pair.wait(undefined, 0.05 + random() * 0.4).catch(() => undefined);
    }
    await expectSameDatabase(pair).catch(async (error: unknown) => {
      const { events } = await listEvents(pair.store, pair.name, { limit: 60 });
      const told = events.reverse().map(({ table, message }) => `${table ?? ""}: ${message}`);
      console.error([...work.log.filter((sql) => /ALTER|CREATE|DROP|TRUNCATE|VACUUM/.test(sql)), ...told].join("\n"));
      throw error;
    });
  }
});
