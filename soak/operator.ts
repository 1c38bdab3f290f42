/** A user who keeps adding, refreshing and verifying tables, with no regard for the faults. */
import { setTimeout as sleep } from "node:timers/promises";
import { Violation } from "./checks";
import type { Trial } from "./trial";

export interface Requests {
  adds: number;
  refreshes: number;
  verifies: number;
}

const GAP_MS_MAX = 16_000;

async function verify(trial: Trial): Promise<void> {
  const { result } = await trial.runJob("verify", {});
  const differing = result?.tables.filter(({ equal }) => equal === false) ?? [];
  if (differing.length > 0) throw new Violation(`A verification found a difference: ${JSON.stringify(differing)}`);
}

export async function operate(trial: Trial, random: () => number, done: Requests, stop: AbortSignal): Promise<void> {
  const actions: [keyof Requests, () => Promise<void>][] = [
    ["adds", () => trial.addAgain("bank.notes")],
    ["refreshes", () => trial.tableChoice.runExclusive(() => trial.refresh(["bank.accounts", "bank.notes"]))],
    ["verifies", () => trial.tableChoice.runExclusive(() => verify(trial))],
  ];
  for (let turn = 0; ; turn++) {
    await sleep(random() * GAP_MS_MAX, undefined, { signal: stop }).catch(() => undefined);
    const action = actions[turn % actions.length];
    if (stop.aborted || !action) return;
    await action[1]();
    done[action[0]]++;
  }
}
