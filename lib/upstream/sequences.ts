import { parseLsn, type Lsn } from "../domain/lsn";
import type { Connection } from "../postgres/connection";
import { supports } from "../postgres/features";
import { quoteName } from "../postgres/quote";
import type { Sequence } from "../schema/read/sequences";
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

/** The planner's time grows faster than the length of a UNION. */
const UNION_LENGTH_MAX = 20;

type PositionRow = SequencePosition & { oid: number };

function oidsSql(sequences: readonly Sequence[]): string {
  return `unnest('{${sequences.map(({ oid }) => oid).join()}}'::oid[]) oid`;
}

/** Gives nothing for a sequence that has given no value since it was set. */
function lastValuesSql(sequences: readonly Sequence[]): string {
  return `SELECT oid, value, true AS "isCalled" FROM ${oidsSql(sequences)}, pg_sequence_last_value(oid) value WHERE value IS NOT NULL`;
}

function wholePositionsSql(sequences: readonly Sequence[], major: number): string[] {
  const columns = `last_value AS value, is_called AS "isCalled"`;
  if (supports(major, "sequenceDataFunction"))
    return [
      `SELECT oid, ${columns} FROM ${oidsSql(sequences)}, pg_get_sequence_data(oid) WHERE last_value IS NOT NULL`,
    ];
  // The name may have passed to another sequence since it was listed, so each says which it is.
  const selects = sequences.map((sequence) => `SELECT tableoid AS oid, ${columns} FROM ${quoteName(sequence)}`);
  return Array.from({ length: Math.ceil(selects.length / UNION_LENGTH_MAX) }, (_, place) =>
    selects.slice(place * UNION_LENGTH_MAX, (place + 1) * UNION_LENGTH_MAX).join(" UNION ALL "),
  );
}

async function run(upstream: Connection, statements: readonly string[]): Promise<PositionRow[]> {
  // The driver gives a list of results for several statements, which its typings do not say.
  return [await upstream.client.query<PositionRow>(statements.join(";"))].flat().flatMap(({ rows }) => rows);
}

/**
 * `glance` is the cheaper way, and shows only a sequence that has given a value since it was set. `both` reads the whole
 * position where a glance shows nothing.
 */
export type Look = "glance" | "whole" | "both";

/** By OID. Holds a lock on each of them for a moment. */
export async function readSequencePositions(
  upstream: Connection,
  sequences: readonly Sequence[],
  lookFor: (sequence: Sequence) => Look,
): Promise<Map<number, SequencePosition>> {
  const positions = new Map<number, SequencePosition>();
  const note = (rows: PositionRow[]): void => {
    for (const { oid, value, isCalled } of rows) positions.set(oid, { value, isCalled });
  };
  const lookOf = (sequence: Sequence): Look => (sequence.access === "select" ? lookFor(sequence) : "glance");
  const glanced = sequences.filter((sequence) => lookOf(sequence) !== "whole");
  if (glanced.length > 0) note(await run(upstream, [lastValuesSql(glanced)]));
  const others = sequences.filter((sequence) => !positions.has(sequence.oid) && lookOf(sequence) !== "glance");
  if (others.length > 0) note(await run(upstream, wholePositionsSql(others, upstream.major)));
  return positions;
}
