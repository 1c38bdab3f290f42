import { setTimeout as sleep } from "node:timers/promises";
import { OFTEN, RARELY, SIDES, SOMETIMES, type Fault } from "./fault";

const OUTAGE_MS = 1000;

export const NETWORK_FAULTS: Fault[] = SIDES.flatMap((side): Fault[] => [
  {
    name: `cut_${side}`,
    weight: 3 * OFTEN,
    inject: (trial) => {
      trial[side].proxy.cutAll();
      return Promise.resolve();
    },
  },
  {
    name: `unreachable_${side}`,
    weight: SOMETIMES,
    inject: (trial) => trial[side].proxy.outage(() => sleep(OUTAGE_MS)),
  },
  {
    // The proxy's kernel goes on answering, so TCP keepalives notice nothing, and the server keeps its sessions.
    name: `half_open_${side}`,
    weight: RARELY,
    async inject(trial) {
      const links = trial[side].proxy.silenceAll();
      await trial.settle();
      for (const link of links) link.cut();
    },
  },
]);
