import type { TrendsView } from "../../domain/views/dashboard-view";
import { measuredLagSeconds } from "../../domain/views/lag";
import { readStoreSecond } from "../../store/reports/samples";
import { readLastSamples } from "../../store/sources/dashboard";
import type { Store } from "../../store/store";

const STEP_SECONDS = 5;
const STEP_COUNT = 60;

/** Every source's last five minutes, for sparklines. */
export function getTrends(store: Store): Promise<TrendsView> {
  return store.read(async (db) => {
    // Steps end at round seconds, so that the lines move on without changing shape.
    const last = Math.floor(((await readStoreSecond(db)) - 1) / STEP_SECONDS) * STEP_SECONDS;
    const seconds = Array.from({ length: STEP_COUNT }, (_, at) => last - (STEP_COUNT - 1 - at) * STEP_SECONDS);
    return Object.fromEntries(
      (await readLastSamples(db, seconds, STEP_SECONDS)).map(({ name, samples }) => [
        name,
        {
          lag_seconds: samples.map((sample) => {
            if (!sample || sample.figures.lag_unknown) return null;
            const { lag_seconds, table_lag_seconds, replay_lag_seconds } = sample.figures;
            return measuredLagSeconds(
              { lag_seconds, upstream: { replica: { replay_lag_seconds } } },
              table_lag_seconds,
            );
          }),
          changes_per_second: samples.map((sample, at) => {
            const before = samples[at - 1];
            if (!sample || !before) return null;
            return (
              (sample.figures.updates_committed - before.figures.updates_committed) / (sample.second - before.second)
            );
          }),
        },
      ]),
    );
  });
}
