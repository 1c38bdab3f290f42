/** Faults after which changes are gone for good. The source must say so, and `recover` must mend it. */
import { parseLsn } from "../../lib/domain/lsn";
import type { RecoveryView } from "../../lib/domain/views/standby-view";
import { Violation } from "../checks";
import { OWNER } from "../database";
import type { Trial } from "../trial";
import { RARELY, type Fault } from "./fault";

function mendedByRecovery(name: string, code: string, damage: (trial: Trial) => Promise<void>): Fault {
  const inject = async (trial: Trial): Promise<void> => {
    await damage(trial);
    const failed = await trial.viewWhen("the source fails", ({ status }) => status === "failed");
    if (failed.error?.code !== code) throw new Violation(`Expected ${code}, and got ${JSON.stringify(failed.error)}`);
    const { method } = await trial.api<RecoveryView>("POST", "/recover");
    if (method !== "resnapshot") throw new Violation(`The recovery chose to ${method}`);
    await trial.viewWhen(
      "the next generation streams",
      ({ generation, status, exports }) =>
        generation > failed.generation &&
        status === "running" &&
        exports.every(({ table, status }) => status === "streaming" || !table.startsWith("bank.")),
    );
  };
  return {
    name,
    weight: 2 * RARELY,
    inject: (trial) => trial.tableChoice.runExclusive(() => trial.checks.acrossBreakInHistory(() => inject(trial))),
  };
}

async function restoreDestination(trial: Trial): Promise<void> {
  const { destination } = trial;
  const { name } = destination;
  await destination.administer(`ALTER DATABASE ${name} ALLOW_CONNECTIONS false`);
  await trial.until("the destination is copied", async () => {
    await destination.endSessions();
    await destination.administer(`CREATE DATABASE older TEMPLATE ${name} OWNER ${OWNER}`);
    return true;
  });
  const [copied] = await destination.server.query<{ position: string }>(
    "older",
    "SELECT position FROM tidemark.sources",
  );
  await destination.administer(`ALTER DATABASE ${name} ALLOW_CONNECTIONS true`);
  await trial.viewWhen(
    "the source gets past the copy",
    ({ offset_committed }) => parseLsn(offset_committed) > parseLsn(copied?.position ?? ""),
  );
  await destination.proxy.outage(() =>
    destination.administer(
      `DROP DATABASE ${name} (FORCE)`,
      `ALTER DATABASE older RENAME TO ${name}`,
      `ALTER DATABASE ${name} SET synchronous_commit = off`,
    ),
  );
}

async function makeSlotAgain(trial: Trial): Promise<void> {
  const { upstream } = trial;
  const { slot } = (await trial.viewWhen("the source answers", () => true)).upstream;
  await upstream.proxy.outage(async () => {
    await trial.until("the slot is dropped", () => upstream.rows("SELECT pg_drop_replication_slot($1)", [slot]));
    await upstream.rows("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", [slot]);
  });
}

export const HISTORY_FAULTS: Fault[] = [
  mendedByRecovery("restored_destination", "destination_rewound", restoreDestination),
  mendedByRecovery("slot_made_again", "slot_ahead", makeSlotAgain),
];
