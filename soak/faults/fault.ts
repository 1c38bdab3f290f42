import type { Trial } from "../trial";

export interface Fault {
  name: string;
  /** How often it is drawn beside the others. Those that take many seconds are rare. */
  weight: number;
  /** Ends once the cause is gone. The source then has to recover by itself. */
  inject(trial: Trial): Promise<void>;
}

export const OFTEN = 40;
export const SOMETIMES = 6;
export const RARELY = 1;

export const SIDES = ["upstream", "destination"] as const;
