import { readFile } from "node:fs/promises";
import { runAsServerUser } from "../../lib/cluster/programs";
import { descendantsOf } from "../../test/support/processes";
import { Violation } from "../checks";
import { OWNER, timeoutsOf } from "../database";
import type { Trial } from "../trial";
import { SIDES, SOMETIMES, type Fault } from "./fault";

const SHUTDOWN_SECONDS_MAX = 20;

async function stallsWith(trial: Trial, words: string): Promise<void> {
  await trial.viewWhen(
    `the source is stalled by "${words}"`,
    ({ status, error }) => status === "stalled" && error?.message.includes(words) === true,
  );
}

const restarts = SIDES.flatMap((side): Fault[] => [
  {
    name: `crash_${side}`,
    weight: 2 * SOMETIMES,
    async inject(trial) {
      await trial[side].server.stop("immediate");
      await trial[side].server.start();
    },
  },
  {
    name: `restart_${side}`,
    weight: 2 * SOMETIMES,
    async inject(trial) {
      const startedAtMs = performance.now();
      await trial[side].server.stop("fast");
      const seconds = (performance.now() - startedAtMs) / 1000;
      if (seconds > SHUTDOWN_SECONDS_MAX) throw new Violation(`The ${side}'s shutdown took ${seconds.toFixed(0)} s`);
      await trial[side].server.start();
    },
  },
]);

const shortTimeouts = (["role", "database"] as const).map((scope): Fault => ({
  name: `short_timeouts_on_${scope}`,
  weight: SOMETIMES / 2,
  async inject(trial) {
    const alter = async (change: (setting: string) => string): Promise<void> => {
      for (const database of [trial.upstream, trial.destination]) {
        const target = scope === "role" ? `ROLE ${OWNER}` : `DATABASE ${database.name}`;
        await database.administer(
          timeoutsOf(database.server)
            .map((setting) => `ALTER ${target} ${change(setting)}`)
            .join("; "),
        );
        database.proxy.cutAll();
      }
    };
    await alter((setting) => `SET ${setting} = '200ms'`);
    // A lock makes statements wait, and a refresh makes sessions idle, for longer than that.
    await trial.settle();
    await trial.holdBack("bank.entries");
    await trial.refresh(["bank.entries", "bank.tally"]);
    await alter((setting) => `RESET ${setting}`);
  },
}));

const readOnlyDestination: Fault = {
  name: "read_only_destination",
  weight: SOMETIMES,
  async inject(trial) {
    const { destination } = trial;
    await destination.administer(`ALTER DATABASE ${destination.name} SET default_transaction_read_only = on`);
    await destination.endSessions();
    await stallsWith(trial, "read-only");
    await destination.administer(`ALTER DATABASE ${destination.name} RESET default_transaction_read_only`);
    await destination.endSessions();
  },
};

/** Needs the stage's small disk. */
export const FULL_DISK: Fault = {
  name: "full_disk",
  weight: SOMETIMES / 2,
  async inject(trial) {
    const { upstream, destination, stage } = trial;
    const { logFile } = destination.server;
    const logged = (await readFile(logFile)).length;
    const write = (sql: string): Promise<unknown> => trial.until("the upstream takes it", () => upstream.rows(sql));
    await stage.disk?.whileFull(async () => {
      await trial.until("the destination runs out of space", async () => {
        await upstream.rows("INSERT INTO bank.notes (body) VALUES (repeat('x', 100000))");
        return (await readFile(logFile)).includes("No space left on device", logged);
      });
    });
    await write("DELETE FROM bank.notes WHERE id > 5");
  },
};

/** PostgreSQL takes a file-size limit as it takes a full disk. It panics at the next write of WAL, perhaps in a COMMIT. */
const fullWalDisk: Fault = {
  name: "full_wal_disk",
  weight: SOMETIMES / 2,
  async inject(trial) {
    const { server } = trial.destination;
    const postmaster = server.pid ?? NaN;
    const before = (await descendantsOf(postmaster)).map(({ pid }) => pid);
    const limit = 'for pid; do prlimit --pid "$pid" --fsize=8192 --core=0; done; prlimit --version';
    await runAsServerUser("/bin/sh", ["-c", limit, "sh", ...[postmaster, ...before].map(String)]);
    await trial.until("the destination panics", async () =>
      (await descendantsOf(postmaster)).every(({ pid }) => !before.includes(pid)),
    );
    await server.stop("immediate");
    await server.start();
  },
};

const idleBesideBusy: Fault = {
  name: "idle_beside_busy",
  weight: SOMETIMES,
  async inject(trial) {
    const { upstream, traffic } = trial;
    await traffic.stop();
    await upstream.administer("CREATE TABLE busy AS SELECT generate_series(1, 5000)", "DROP TABLE busy");
    const written = await trial.until("the upstream answers", () => upstream.value("SELECT pg_current_wal_lsn()"));
    await trial.until("the idle database's slot advances", () =>
      upstream.value(
        "SELECT confirmed_flush_lsn >= $1 FROM pg_replication_slots WHERE database = current_database() AND NOT temporary",
        [written],
      ),
    );
    traffic.start();
  },
};

export const SERVER_FAULTS: Fault[] = [
  ...restarts,
  ...shortTimeouts,
  readOnlyDestination,
  FULL_DISK,
  fullWalDisk,
  idleBesideBusy,
];
