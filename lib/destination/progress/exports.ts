/** Exports' records as rows of `tidemark.exports`. */
import { formatLsn, parseLsn } from "../../domain/lsn";
import {
  baselineFrom,
  type Baseline,
  type ExportFacts,
  type ExportRecord,
  type StoredCopy,
  type UpstreamSide,
} from "../../export/record";
import type { ExportState } from "../../export/states";
import { statusOf } from "../../export/status";
import type { Connection } from "../../postgres/connection";
import type { Statement } from "../../postgres/pipeline";
import { fromAscii, storedName, toAscii, withTrueName } from "./ascii";
import type { Fence } from "./progress";

interface StoredState extends Omit<ExportFacts, "id" | "table" | "copy"> {
  /** For those who read it in SQL. */
  status: string;
  offset: string | null;
  /** Without its offset. */
  state: { name: string; goneAt?: string };
  copy?: Omit<StoredCopy, "baseline" | "notesFrom" | "position"> & {
    baseline: StoredBaseline;
    notesFrom: string;
    position: string;
  };
}

/** The destination's side is stored only where it is not the upstream's. */
type StoredBaseline = UpstreamSide & Partial<Pick<Baseline, "destination">>;

function storedStateOf(record: ExportRecord): StoredState {
  const { id, table, baseline, state: whole, copy, ...facts } = record;
  const { offset, goneAt, ...state } = { offset: null, goneAt: null, ...whole };
  return {
    ...facts,
    status: statusOf(record),
    offset: offset === null ? null : formatLsn(offset),
    state: { ...state, ...(goneAt !== null && { goneAt: formatLsn(goneAt) }) },
    ...(copy && {
      copy: {
        ...copy,
        baseline: storedBaselineOf(copy.baseline),
        notesFrom: formatLsn(copy.notesFrom),
        position: formatLsn(copy.position),
      },
    }),
  };
}

function stateOf({ offset, state: { goneAt, ...state } }: StoredState): ExportState {
  const positions = { ...(offset && { offset: parseLsn(offset) }), ...(goneAt && { goneAt: parseLsn(goneAt) }) };
  return { ...state, ...positions } as ExportState;
}

function storedBaselineOf({ mapping, destination, ...upstream }: Baseline): StoredBaseline {
  return destination === upstream.definition ? upstream : { ...upstream, destination };
}

function baselineOf({ destination, ...upstream }: StoredBaseline): Baseline {
  return Object.assign(baselineFrom(upstream), destination && { destination });
}

function copyOf({ copy }: StoredState): StoredCopy | null {
  if (!copy) return null;
  const positions = { notesFrom: parseLsn(copy.notesFrom), position: parseLsn(copy.position) };
  return { ...copy, ...positions, baseline: baselineOf(copy.baseline) };
}

export async function readExports(connection: Connection, sourceId: string): Promise<ExportRecord[]> {
  const rows = await connection.rows<{
    id: string;
    schema: string;
    name: string;
    loaded: boolean;
    state: string;
    baseline: string | null;
  }>(
    `SELECT id, schema_name AS schema, table_name AS name, loaded, state::text, baseline::text
     FROM tidemark.exports WHERE source_id = $1`,
    [sourceId],
  );
  return rows.map(withTrueName).map(({ id, schema, name, ...json }) => {
    const stored = JSON.parse(fromAscii(json.state)) as StoredState;
    const { status, offset, state, ...facts } = stored;
    const baseline = json.baseline === null ? null : baselineOf(JSON.parse(fromAscii(json.baseline)) as StoredBaseline);
    return {
      id,
      ...facts,
      table: { schema, name },
      state: stateOf(stored),
      baseline,
      copy: copyOf(stored),
    } as ExportRecord;
  });
}

/** The baseline is large and seldom changes, so it is written only when it differs from the previous record's. */
export function saveExportStatement(
  { sourceId }: Pick<Fence, "sourceId">,
  record: ExportRecord,
  previous?: ExportRecord,
): Statement {
  const { id, table, baseline } = record;
  return {
    sql: `INSERT INTO tidemark.exports AS e (id, source_id, schema_name, table_name, loaded, state, baseline)
          VALUES ($1, $2, $3, $4, $5, $6, $7)
          ON CONFLICT (id) DO UPDATE SET schema_name = excluded.schema_name, table_name = excluded.table_name,
            loaded = excluded.loaded, state = excluded.state, baseline = coalesce(excluded.baseline, e.baseline)`,
    values: [
      id,
      sourceId,
      storedName(table.schema, baseline !== null),
      storedName(table.name, baseline !== null),
      String(baseline !== null),
      toAscii(JSON.stringify(storedStateOf(record))),
      baseline === null || baseline === previous?.baseline ? null : toAscii(JSON.stringify(storedBaselineOf(baseline))),
    ],
  };
}

/** Goes before the saving of exports that trade names, since the index that keeps names apart is checked row by row. */
export function releaseNamesStatement(ids: readonly string[]): Statement {
  return { sql: "UPDATE tidemark.exports SET loaded = false WHERE id = ANY ($1::uuid[])", values: [`{${ids.join()}}`] };
}

export function deleteExportStatement(id: string): Statement {
  return { sql: "DELETE FROM tidemark.exports WHERE id = $1", values: [id] };
}
