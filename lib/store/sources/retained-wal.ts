import { eq } from "drizzle-orm";
import type { UpstreamReport } from "../../domain/source/report";
import { sources } from "../schema";
import type { Database } from "../store";

export type RetainedWal = Pick<UpstreamReport, "retained_wal_bytes" | "retained_wal_bytes_max" | "table_bytes">;

/** Brings the last report up to date on this point alone. */
export async function writeRetainedWal(db: Database, sourceId: string, measured: Partial<RetainedWal>): Promise<void> {
  const thisSource = eq(sources.id, sourceId);
  const [source] = await db.select({ progress: sources.progress }).from(sources).where(thisSource).for("no key update");
  if (!source?.progress) return;
  const progress = { ...source.progress, upstream: { ...source.progress.upstream, ...measured } };
  await db.update(sources).set({ progress }).where(thisSource);
}
