import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { runBatches, type Batch } from "./batches";
import type { Action } from "./plan-types";

const OBJECTS = {
  key: { type: "FK CONSTRAINT", foreignKey: { leaves: null } },
  parentKey: { type: "FK CONSTRAINT", foreignKey: { leaves: [] } },
  trigger: { type: "TRIGGER" },
  policy: { type: "POLICY" },
};
type Name = keyof typeof OBJECTS;

function actionsOf(runs: [Name, number][]): Action[] {
  return runs
    .flatMap(([name, count]) => Array<Name>(count).fill(name))
    .map((name) => ({ kind: "install", object: OBJECTS[name], sql: name }) as Action);
}

async function orderOf(actions: Action[], outcomes: ("done" | "refused" | "cut")[]) {
  const [done, aside]: Action[][] = [[], []];
  const run = async (batch: Batch) => void done!.push(...(await setImmediate(batch)));
  let tries = 0;
  const tryAside = async (batch: Batch) => {
    const outcome = await setImmediate(outcomes[tries++ % outcomes.length]);
    if (outcome === "cut") throw new Error("cut");
    if (outcome === "done") for (const list of [done, aside]) list!.push(...batch);
    return outcome === "done";
  };
  await runBatches(actions, { run, tryAside });
  return { done: done!, aside: aside! };
}

test("two connections share many keys, and leave few to one", async () => {
  expect((await orderOf(actionsOf([["key", 1000]]), ["done"])).aside).toHaveLength(500);
  expect((await orderOf(actionsOf([["key", 150]]), ["done"])).aside).toEqual([]);
});

test("each action runs once, and a key passes only triggers and other keys", async () => {
  const names = fc.constantFrom<Name>("key", "key", "parentKey", "trigger", "policy");
  const runs = fc.array(fc.tuple(names, fc.integer({ min: 1, max: 400 })), { maxLength: 5 });
  const outcomes = fc.array(fc.constantFrom("done" as const, "refused" as const, "cut" as const), { minLength: 1 });
  await fc.assert(
    fc.asyncProperty(runs, outcomes, async (some, answers) => {
      const actions = actionsOf(some);
      const { done } = await orderOf(actions, answers);
      const places = new Map(actions.map((action, place) => [action, place]));
      const order = done.map((action) => places.get(action)!);
      expect(order.toSorted((a, b) => a - b)).toEqual([...places.values()]);
      let latest = -1;
      for (const [turn, place] of order.entries()) {
        latest = Math.max(latest, place);
        if (["parentKey", "policy"].includes(actions[place]!.sql)) expect([place, latest]).toEqual([turn, turn]);
      }
      const triggers = order.filter((place) => actions[place]!.sql === "trigger");
      expect(triggers).toEqual(triggers.toSorted((a, b) => a - b));
    }),
    { seed: 16, numRuns: 60 },
  );
});
