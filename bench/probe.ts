import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { withClient, type Stage } from "./stage";

export const PROBE_TABLE = "CREATE TABLE probe (id serial PRIMARY KEY)";
const PROBE_INTERVAL_MS = 10;
const LAG_MS_MAX = 600_000;

/** A reader that polled would be coarse, or take a core. The server notifies as the row's transaction commits. */
const LISTEN_SQL = `
  CREATE OR REPLACE FUNCTION public.announce_probe() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NOTIFY probe; RETURN NULL; END';
  CREATE OR REPLACE TRIGGER announce AFTER INSERT ON probe FOR EACH ROW EXECUTE FUNCTION public.announce_probe();
  ALTER TABLE probe ENABLE ALWAYS TRIGGER announce;
  LISTEN probe`;

export interface Lags {
  /** From sending the row upstream until it shows in the copy. */
  lagsMs: number[];
  /** The part of each that passed until the upstream had answered. */
  commitsMs: number[];
}

/** While `work` runs, commits a row again and again. */
export function probeLag(stage: Stage, database: string, copy: string, work: () => Promise<unknown>): Promise<Lags> {
  return withClient(stage.upstream.url(database), (writer) =>
    withClient(stage.destination.url(copy), async (reader) => {
      const lags: Lags = { lagsMs: [], commitsMs: [] };
      const over = new AbortController();
      const probe = async (): Promise<void> => {
        do {
          const shown = once(reader, "notification", { signal: AbortSignal.timeout(LAG_MS_MAX) });
          const sentAtMs = performance.now();
          await Promise.all([
            writer
              .query("INSERT INTO probe DEFAULT VALUES")
              .then(() => lags.commitsMs.push(performance.now() - sentAtMs)),
            shown.then(() => lags.lagsMs.push(performance.now() - sentAtMs)),
          ]);
          await sleep(PROBE_INTERVAL_MS);
        } while (!over.signal.aborted);
      };
      await reader.query(LISTEN_SQL);
      await Promise.all([
        probe(),
        work().finally(() => {
          over.abort();
        }),
      ]);
      return lags;
    }),
  );
}
