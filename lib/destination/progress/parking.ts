/**
 * Changes kept for a table that cannot take them yet.
 *
 * They are written in the transaction that moves the stream position, so each is stored once, and a table's log is
 * whole up to that position. Every change carries its commit's LSN: any LSN is therefore a boundary between upstream
 * transactions, and a reader that asks for a range gets whole ones, however they were cut into rows here.
 */
import { MIB } from "../../domain/limits";
import { formatLsn, parseLsn, type Lsn } from "../../domain/lsn";
import { readChangeLog, writeChangeLog } from "../../pgoutput/change-log";
import type { Change } from "../../pgoutput/messages";
import type { Connection } from "../../postgres/connection";
import type { Statement } from "../../postgres/pipeline";

const READ_BYTES = 4 * MIB;
const READ_ROWS_MAX = 5000;
/** The driver hands values over as strings, whose length is limited. */
const SLICE_BYTES = 48 * MIB;

/** Commits from `from` up to but not including `to`. */
export interface LsnRange {
  from: Lsn;
  to: Lsn;
}

export function parkStatement(exportId: string, changes: readonly Change[]): Statement & { parkedBytes: number } {
  const log = writeChangeLog(changes);
  return {
    sql: "INSERT INTO tidemark.parked (export_id, first_commit, last_commit, changes) VALUES ($1, $2, $3, $4)",
    values: [exportId, formatLsn(changes[0]?.commitLsn ?? 0n), formatLsn(changes.at(-1)?.commitLsn ?? 0n), log],
    parkedBytes: log.length,
  };
}

export async function readParkedBytes(connection: Connection, sourceId: string): Promise<Map<string, number>> {
  const rows = await connection.rows<{ id: string; bytes: number }>(
    `SELECT e.id, sum(length(p.changes))::float8 AS bytes
     FROM tidemark.exports e JOIN tidemark.parked p ON p.export_id = e.id WHERE e.source_id = $1 GROUP BY e.id`,
    [sourceId],
  );
  return new Map(rows.map(({ id, bytes }) => [id, bytes]));
}

/** The end of a range from `from` in which no export has much more than `bytesMax` parked; `to` if all fits. */
export async function boundParkedRange(
  connection: Connection,
  exportIds: readonly string[],
  { from, to }: LsnRange,
  bytesMax: number,
): Promise<Lsn> {
  const { bound } = await connection.row<{ bound: string | null }>(
    `SELECT (SELECT last_commit FROM unnest($1::uuid[]) id, LATERAL (
       SELECT last_commit FROM (
         SELECT last_commit, sum(length(changes)) OVER (ORDER BY sequence) AS bytes
         FROM tidemark.parked WHERE export_id = id AND last_commit >= $2 ORDER BY sequence) running
       WHERE bytes > $3 LIMIT 1) first_past ORDER BY 1 LIMIT 1) AS bound`,
    [exportIds, formatLsn(from), bytesMax],
  );
  return bound !== null && parseLsn(bound) < to ? parseLsn(bound) + 1n : to;
}

async function readLog(connection: Connection, exportId: string, sequences: string[], bytes: number): Promise<Buffer> {
  const log = Buffer.allocUnsafe(bytes);
  for (let offset = 0; offset < bytes; offset += SLICE_BYTES) {
    const { slice } = await connection.row<{ slice: string | null }>(
      `SELECT encode(substring(string_agg(changes, '' ORDER BY sequence) FROM $3::int FOR $4::int), 'hex') AS slice
       FROM tidemark.parked WHERE export_id = $1 AND sequence = ANY ($2::bigint[])`,
      [exportId, sequences, offset + 1, SLICE_BYTES],
    );
    if (log.write(slice ?? "", offset, "hex") !== Math.min(SLICE_BYTES, bytes - offset))
      throw new Error("Parked changes were removed while they were being read");
  }
  return log;
}

/** Gives an export's changes in a range, in order, a few megabytes at a time. */
export async function* readParked(connection: Connection, exportId: string, range: LsnRange): AsyncGenerator<Change[]> {
  for (let after = "0"; ;) {
    const rows = await connection.rows<{ sequence: string; first_commit: string; bytes: number }>(
      `SELECT sequence, first_commit, bytes FROM (
         SELECT sequence, first_commit, length(changes) AS bytes, sum(length(changes)) OVER (ORDER BY sequence) AS running
         FROM tidemark.parked WHERE export_id = $1 AND sequence > $2 AND last_commit >= $3 ORDER BY sequence LIMIT $4) page
       WHERE running - bytes < $5 ORDER BY sequence`,
      [exportId, after, formatLsn(range.from), READ_ROWS_MAX, READ_BYTES],
    );
    const inRange = rows.filter((row) => parseLsn(row.first_commit) < range.to);
    const last = inRange.at(-1);
    if (!last) return;
    const log = await readLog(
      connection,
      exportId,
      inRange.map(({ sequence }) => sequence),
      inRange.reduce((sum, { bytes }) => sum + bytes, 0),
    );
    yield readChangeLog(log).filter(({ commitLsn }) => commitLsn >= range.from && commitLsn < range.to);
    after = last.sequence;
  }
}

/** Deletes what holds only commits below each export's position, and gives the bytes freed for each. */
export async function discardParked(
  connection: Connection,
  bounds: readonly { id: string; below: Lsn }[],
): Promise<Map<string, number>> {
  const rows = await connection.rows<{ id: string; bytes: number }>(
    `WITH discarded AS (
       DELETE FROM tidemark.parked USING unnest($1::uuid[], $2::pg_lsn[]) bound (id, below)
       WHERE export_id = ANY ($1) AND export_id = id AND last_commit < below RETURNING export_id, length(changes) AS bytes)
     SELECT export_id AS id, sum(bytes)::float8 AS bytes FROM discarded GROUP BY export_id`,
    [bounds.map(({ id }) => id), bounds.map(({ below }) => formatLsn(below))],
  );
  return new Map(rows.map(({ id, bytes }) => [id, bytes]));
}
