/** A report that says nothing new renews the last one, in one statement. */
import { STORE_SCHEMA } from "../schema";
import type { Store } from "../store";

export interface Renewal {
  sourceId: string;
  /** The `xmin` that the last report left in the source's row. Any other write, as of a lease, changes it. */
  rowVersion: string;
  rssBytes: number;
  /** The source's sample, as JSON. */
  figures: string;
}

// It does not wait for the disk: a crash of the store can take back only times, and samples that repeat an earlier one.
const RENEW_SQL = `
  WITH renewed AS (
    UPDATE ${STORE_SCHEMA}.sources SET reported_at = now(), worker_seen_at = now(), progress_at = now(), worker_rss_bytes = $3
    WHERE id = $1 AND xmin = $2::xid
      AND NOT EXISTS (SELECT FROM ${STORE_SCHEMA}.jobs WHERE source_id = $1 AND status = 'running')
    RETURNING id, xmin::text AS version
  ), sampled AS (
    INSERT INTO ${STORE_SCHEMA}.samples (source_id, second, table_name, figures)
    SELECT id, floor(extract(epoch FROM clock_timestamp())), '', $4::json FROM renewed
    ON CONFLICT (source_id, table_name, second) DO UPDATE SET figures = excluded.figures
  )
  SELECT version FROM renewed WHERE set_config('synchronous_commit', 'off', true) IS NOT NULL`;

/** Gives the row's new version. Null, and nothing is stored, if another has written the row or the source has a job. */
export async function renewReport(store: Store, renewal: Renewal): Promise<string | null> {
  const { sourceId, rowVersion, rssBytes, figures } = renewal;
  const values = [sourceId, rowVersion, rssBytes, figures];
  const [row] = await store.runPrepared<{ version: string }>({ name: "renew_report", text: RENEW_SQL, values });
  return row?.version ?? null;
}
