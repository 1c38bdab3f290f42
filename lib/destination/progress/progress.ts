/**
 * The truth about a source's progress, kept in the destination so that it commits with the rows that it describes.
 *
 * Every write transaction ends with the fence, which fails unless the source still has this worker's epoch and the
 * position that the worker believes. A successor changes the epoch before it reads anything, so whatever it reads is
 * final: an earlier transaction has either committed by then or can no longer commit.
 */
import { randomUUID } from "node:crypto";
import { formatLsn, parseLsn, type Lsn } from "../../domain/lsn";
import type { Begin } from "../../pgoutput/messages";
import type { Connection } from "../../postgres/connection";
import type { Statement } from "../../postgres/pipeline";
import { SQLSTATE, sqlStateOf } from "../../postgres/sqlstate";
import { SEALED_EPOCH } from "./seal";

export interface Fence {
  sourceId: string;
  epoch: string;
}

export interface SourceProgress {
  fence: Fence;
  /** 0 until the source has a slot. */
  generation: number;
  position: Lsn;
  /** The newest transaction that had changes. */
  lastCommit: Begin | null;
  publicationOids: number[];
}

export interface StoredCommit {
  lsn: string;
  micros: string;
  xid: number;
}

export function commitOf(stored: StoredCommit | null): Begin | null {
  return (
    stored && { kind: "begin", commitLsn: parseLsn(stored.lsn), commitMicros: BigInt(stored.micros), xid: stored.xid }
  );
}

export async function takeOver(connection: Connection, sourceId: string, name: string): Promise<SourceProgress> {
  const fence = { sourceId, epoch: randomUUID() };
  const row = await connection.row<{
    generation: number;
    position: string;
    last_commit: StoredCommit | null;
    publication_oids: number[];
  }>(
    `INSERT INTO tidemark.sources (id, name, epoch) VALUES ($1, $2, $3)
     ON CONFLICT (id) DO UPDATE SET epoch = excluded.epoch WHERE sources.epoch <> $4
     RETURNING generation, position, last_commit, publication_oids`,
    [sourceId, name, fence.epoch, SEALED_EPOCH],
  );
  return {
    fence,
    generation: row.generation,
    position: parseLsn(row.position),
    lastCommit: commitOf(row.last_commit),
    publicationOids: row.publication_oids,
  };
}

/** False once another worker has taken the source over, or its record is gone. */
export async function fenceStands(connection: Connection, { sourceId, epoch }: Fence): Promise<boolean> {
  try {
    const sql = "SELECT FROM tidemark.sources WHERE id = $1 AND epoch = $2";
    return (await connection.execute(sql, [sourceId, epoch])) === 1;
  } catch (error) {
    if (sqlStateOf(error) === SQLSTATE.undefinedTable) return false;
    throw error;
  }
}

/** Keeps any other worker from taking over until the caller's transaction ends. False if one has, or the source is sealed. */
export async function lockFence(connection: Connection, { sourceId, epoch }: Fence): Promise<boolean> {
  const sql = "SELECT FROM tidemark.sources WHERE id = $1 AND epoch = $2 FOR SHARE";
  return (await connection.execute(sql, [sourceId, epoch])) === 1;
}

export function fenceStatement(fence: Fence, previous: Lsn, reached: Lsn, newestCommit: Begin | null): Statement {
  const commit: StoredCommit | null = newestCommit && {
    lsn: formatLsn(newestCommit.commitLsn),
    micros: String(newestCommit.commitMicros),
    xid: newestCommit.xid,
  };
  return {
    sql: "SELECT tidemark.advance($1, $2, $3, $4, $5)",
    values: [fence.sourceId, fence.epoch, formatLsn(previous), formatLsn(reached), commit && JSON.stringify(commit)],
    isKept: true,
  };
}

export const FLUSHES_SCHEMA_SQL = `CREATE TABLE tidemark.flushes (
  source_id uuid PRIMARY KEY REFERENCES tidemark.sources ON DELETE CASCADE,
  position pg_lsn NOT NULL
) WITH (fillfactor = 10)`;

/**
 * A write that needs no lock of the stream's. Its commit makes every earlier one durable. It writes no row unless the server
 * still has `position`, which it may have lost in a crash.
 */
export function flushStatement({ sourceId, epoch }: Fence, position: Lsn): Statement {
  return {
    sql: `INSERT INTO tidemark.flushes SELECT id, $3 FROM tidemark.sources WHERE id = $1 AND epoch = $2 AND position >= $3
          ON CONFLICT (source_id) DO UPDATE SET position = excluded.position`,
    values: [sourceId, epoch, formatLsn(position)],
    isKept: true,
  };
}

/** Goes with a fence that moves the position to the new slot's start. */
export function beginGenerationStatement(
  { sourceId }: Fence,
  generation: number,
  publicationOids: number[],
): Statement {
  return {
    sql: "UPDATE tidemark.sources SET generation = $2, publication_oids = $3, last_commit = NULL WHERE id = $1",
    values: [sourceId, String(generation), `{${publicationOids.join()}}`],
  };
}
