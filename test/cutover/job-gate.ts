import { onTestFinished } from "vitest";
import type { Rig } from "../support/rig";
import { until } from "../support/until";

/**
 * Holds a job where it would store a row of `table` that meets `condition`. A job gives up on a lock within seconds,
 * but asks the store again for as long as that refuses.
 */
export async function gateInStore({ engine }: Rig, table: "jobs" | "cutovers", condition: string) {
  const alter = async (change: string) => {
    await engine.storeServer.query("postgres", `ALTER TABLE tidemark_store.${table} ${change}`);
  };
  const open = () => alter("DROP CONSTRAINT IF EXISTS gate");
  const logged = engine.log().length;
  await alter(`ADD CONSTRAINT gate CHECK ((${condition}) IS NOT TRUE) NOT VALID`);
  onTestFinished(open);
  return {
    reached: () =>
      until("the job stands at the gate", () => engine.log().includes("A job waits for the store", logged)),
    open,
  };
}
