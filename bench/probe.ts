import { setTimeout as sleep } from "node:timers/promises";
import { untilRow, withClient, type Stage } from "./stage";

export const PROBE_TABLE = "CREATE TABLE probe (id serial PRIMARY KEY)";
const PROBE_INTERVAL_MS = 20;

/** While `work` runs, commits a row again and again, and gives the milliseconds that each took to show in the copy. */
export function probeLag(
  stage: Stage,
  database: string,
  copy: string,
  work: () => Promise<unknown>,
): Promise<number[]> {
  return withClient(stage.upstream.url(database), (writer) =>
    withClient(stage.destination.url(copy), async (reader) => {
      const lagsMs: number[] = [];
      const over = new AbortController();
      const probe = async (): Promise<void> => {
        while (!over.signal.aborted) {
          const { rows } = await writer.query<{ id: number }>("INSERT INTO probe DEFAULT VALUES RETURNING id");
          const committedAtMs = performance.now();
          await untilRow(reader, `SELECT FROM probe WHERE id = ${rows[0]?.id ?? NaN}`, 1);
          lagsMs.push(performance.now() - committedAtMs);
          await sleep(PROBE_INTERVAL_MS);
        }
      };
      await Promise.all([
        probe(),
        work().finally(() => {
          over.abort();
        }),
      ]);
      return lagsMs;
    }),
  );
}
