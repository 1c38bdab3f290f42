import type { Sequence } from "../catalog/sequences";
import { parseLsn, type Lsn } from "../domain/lsn";
import type { Connection } from "../postgres/connection";
import { quoteName } from "../postgres/quote";
import { POSITION_SQL } from "./position";

export interface SequencePosition {
  value: string;
  /** Otherwise `value` is the next to be given. */
  isCalled: boolean;
}

/** `run` differs after a restart, and after a crash, which keeps the server's start time but resets its statistics. */
export async function readServerRun(upstream: Connection): Promise<{ run: string; position: Lsn }> {
  const { run, position } = await upstream.row<{ run: string; position: string }>(
    `SELECT concat(pg_postmaster_start_time(), ' ', pg_stat_get_bgwriter_stat_reset_time()) AS run, ${POSITION_SQL} AS position`,
  );
  return { run, position: parseLsn(position) };
}

function positionsSql(sequences: readonly Sequence[], major: number): string {
  const oidsOf = (some: readonly Sequence[]): string => `unnest('{${some.map(({ oid }) => oid).join()}}'::oid[]) oid`;
  const selectable = sequences.filter(({ access }) => access === "select");
  const usable = sequences.filter(({ access }) => access === "usage");
  return [
    `SELECT oid, pg_sequence_last_value(oid) AS value, true AS "isCalled" FROM ${oidsOf(usable)}`,
    ...(major >= 18
      ? [`SELECT oid, last_value, is_called FROM ${oidsOf(selectable)}, pg_get_sequence_data(oid)`]
      : // The name may have passed to another sequence since it was listed, so each says which it is.
        selectable.map((sequence) => `SELECT tableoid, last_value, is_called FROM ${quoteName(sequence)}`)),
  ].join(" UNION ALL ");
}

/** By OID. One statement, which holds a lock on each of them until it ends. */
export async function readSequencePositions(
  upstream: Connection,
  sequences: readonly Sequence[],
): Promise<Map<number, SequencePosition>> {
  const rows = await upstream.rows<SequencePosition & { oid: number }>(
    `SELECT * FROM (${positionsSql(sequences, upstream.major)}) positions WHERE value IS NOT NULL`,
  );
  return new Map(rows.map(({ oid, ...position }) => [oid, position]));
}
