import { readDatabaseMarks } from "../../../destination/origins";
import type { Lsn } from "../../../domain/lsn";
import { workerApplicationName } from "../../../domain/names";
import { readPublication } from "../../../schema/read/publication";
import { listMeasuredTables } from "../../../schema/read/tables";
import { readExports } from "../../../store/sources/exports";
import type { RetainedWal } from "../../../store/sources/retained-wal";
import type { SourceRow } from "../../../store/sources/sources";
import type { Store } from "../../../store/store";
import { readRetainedWalBytesMax } from "../../../upstream/holders";
import { keepsRows } from "../../../upstream/publishing/publications";
import { readSlot } from "../../../upstream/slots";
import type { Server } from "../../sources/connections/request-connections";
import { walBytesMaxOf } from "../wal-limit";

export interface SlotStanding {
  upstream: RetainedWal;
  confirmed: Lsn | null;
  /** It is in the cluster that was replicated, and no other program is reading it. */
  isOwn: boolean;
  isArchive: boolean;
}

async function readTableBytes(store: Store, { connection }: Server, source: SourceRow): Promise<number> {
  const names = new Set((await store.read((db) => readExports(db, source.id))).map(({ table }) => table));
  return (await listMeasuredTables(connection))
    .filter((table) => [table, ...table.ancestors].some(({ sqlName }) => names.has(sqlName)))
    .reduce((sum, { estimatedBytes }) => sum + estimatedBytes, 0);
}

export async function readSlotStanding(store: Store, server: Server, source: SourceRow): Promise<SlotStanding> {
  const { connection } = server;
  const { definition, progress, upstreamIdentity } = source;
  const slot = await readSlot(connection, source.slot);
  const bytes = slot?.retainedWalBytes ?? 0;
  const upstream: RetainedWal = {
    retained_wal_bytes: bytes,
    retained_wal_bytes_max: await readRetainedWalBytesMax(connection),
    table_bytes: progress?.upstream.table_bytes,
  };
  const standing = { upstream, confirmed: slot?.confirmedFlush ?? null, isOwn: false, isArchive: false };
  if (!slot || bytes <= (walBytesMaxOf(definition, upstream) ?? Infinity)) return standing;

  // The tables may have grown since the last report.
  upstream.table_bytes = await readTableBytes(store, server, source);
  const publication =
    definition.publication === null ? null : await readPublication(connection, definition.publication, { only: [] });
  const { systemIdentifier } = await readDatabaseMarks(connection);
  const isSameCluster = systemIdentifier === null || systemIdentifier === upstreamIdentity?.systemIdentifier;
  return {
    ...standing,
    isOwn: isSameCluster && (slot.reader === null || slot.reader === workerApplicationName(source.id)),
    isArchive:
      (publication !== null && keepsRows(publication)) ||
      definition.table_rules.some(({ deletes }) => deletes === "keep"),
  };
}
