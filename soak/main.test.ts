import { execFile } from "node:child_process";
import path from "node:path";
import { expect, test } from "vitest";
import { CUTOVER_FAULTS, MOVE_FAULTS, OPENING_FAULTS, RETURN_FAULTS } from "./faults/at-points";
import { faultsOf, planRun, RUNNING_FAULTS } from "./schedule";

/** Only a backstop, above the run's own deadlines. */
const SLOW = { timeout: 900_000 };

function soak(...flags: string[]) {
  const args = ["--import", "tsx", path.join(import.meta.dirname, "main.ts"), ...flags];
  return new Promise<{ hasPassed: boolean; output: string }>((resolve) => {
    execFile(process.execPath, args, (error, stdout, stderr) => {
      resolve({ hasPassed: !error, output: stdout + stderr });
    });
  });
}

function namesOf(seed: number, count: number) {
  return planRun(seed, () => true, count)
    .flatMap(faultsOf)
    .map(({ name }) => name);
}

test("a seed stands for one schedule, and 1,000 faults hold every kind", () => {
  expect(namesOf(5, 300)).toEqual(namesOf(5, 300));
  expect(namesOf(5, 300)).not.toEqual(namesOf(6, 300));
  const endings = [...CUTOVER_FAULTS, ...MOVE_FAULTS, ...RETURN_FAULTS].flat();
  const kinds = [...RUNNING_FAULTS, ...OPENING_FAULTS, ...endings].map(({ name }) => name);
  for (const seed of [0, 1, 2, 7]) expect(new Set(namesOf(seed, 1000))).toEqual(new Set(kinds));
});

test("a short run passes", SLOW, async () => {
  const { hasPassed, output } = await soak("--seed", "1", "--faults", "12");
  expect(hasPassed, output).toBe(true);
  expect(output).toContain("Faults: 17,");
});

test("a move through PgBouncer and back passes", SLOW, async () => {
  const only = "kill@move.after_reload|cut@reverse.lift.after_commit|cut@return.key_added";
  const { hasPassed, output } = await soak("--seed", "2", "--only", only);
  expect(hasPassed, output).toBe(true);
  expect(output).toContain("Faults: 3,");
});

test("without the fence a late commit fails the run, which prints its seed and schedule", SLOW, async () => {
  const { hasPassed, output } = await soak("--seed", "3", "--faults", "3", "--only", "late_commit", "--break", "fence");
  expect(output).toMatch(
    /FAILED with seed 3, at fault \d: (A reader saw|.* went back|The slot was|A change to|A replaced|The source failed: .*(destination_rewound|slot_ahead))/,
  );
  expect(output).toMatch(/^> +\d {2}late_commit$/m);
  expect(hasPassed).toBe(false);
});

test("acknowledging what is not durable fails the run", SLOW, async () => {
  const only = ["--only", "silence@apply.before_commit"];
  const { hasPassed, output } = await soak("--seed", "3", "--faults", "1", ...only, "--break", "acknowledgement");
  expect(output).toMatch(
    /FAILED with seed 3, at fault \d: (The slot was acknowledged|The source failed: .*slot_ahead)/,
  );
  expect(hasPassed).toBe(false);
});
