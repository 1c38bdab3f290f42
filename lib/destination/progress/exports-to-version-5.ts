/** Migrates exports' records from version 4. Both forms are spelled out, since today's types will change and this must not. */
import { randomUUID } from "node:crypto";
import type { Connection } from "../../postgres/connection";
import { SEALED_EPOCH } from "./seal";

const PAGE_ROWS = 1000;

interface StoredProblem {
  code: string;
  message: string;
}

export interface Version4 {
  status: string;
  error: StoredProblem | null;
  offset: string | null;
  addedAt: string;
  needsRefresh: boolean;
  proposal?: object | null;
  kept: boolean;
}

interface Row {
  id: string;
  state: Version4;
  loaded: boolean;
  isArchive: boolean;
}

const GAP_CAUSES: Partial<Record<string, string>> = {
  parked_limit: "overflow",
  recovering: "own_step",
};

/** A change that waited for approval, or had it, is examined and shown anew: what was shown were not the statements that run. */
function stateOf({ status, error, needsRefresh, proposal }: Version4, loaded: boolean): object {
  if (status === "dropped" || status === "streaming") return { name: status };
  if (!error) return loaded ? { name: "catching_up", group: null } : { name: "pending", needs: "copy" };
  const gap = needsRefresh ? { cause: GAP_CAUSES[error.code] ?? "missed", problem: error } : null;
  const isChanging = loaded && (gap ? Boolean(proposal) : ["schema_changed", "cannot_reshape"].includes(error.code));
  if (isChanging) return { name: "changing_schema", gap, notice: error.message, plan: null, failure: null };
  if (gap) return { name: "needs_refresh", gap, plan: null, failure: null };
  return loaded ? { name: "held", problem: error } : { name: "failed", needs: "copy", problem: error };
}

export function toVersion5({ state: old, loaded, isArchive }: Omit<Row, "id">): object {
  const { error, addedAt, needsRefresh, proposal, ...facts } = old;
  return {
    ...facts,
    keepsRows: old.kept || isArchive,
    savesRows: false,
    formerNeeds: [],
    offset: old.status === "streaming" ? null : (old.offset ?? addedAt),
    state: stateOf(old, loaded),
  };
}

export async function migrateExportsToVersion5(connection: Connection): Promise<void> {
  // Another source's worker may still run the release before, and must store no more records in its form.
  await connection.execute("UPDATE tidemark.sources SET epoch = $1 WHERE epoch <> $2", [randomUUID(), SEALED_EPOCH]);
  // A source with one publication has the user's, and a membership spells that one's operations as four digits, for
  // insert, update, delete and truncate.
  await connection.execute(
    `DECLARE exports CURSOR FOR SELECT e.id, state, baseline IS NOT NULL AS loaded,
       coalesce(cardinality(publication_oids) = 1 AND baseline ->> 'membership' ~ '","[01]{2}(0[01]|10)"', false) AS "isArchive"
     FROM tidemark.exports e JOIN tidemark.sources s ON s.id = e.source_id`,
  );
  for (;;) {
    const rows = await connection.rows<Row>(`FETCH ${PAGE_ROWS} FROM exports`);
    if (rows.length === 0) break;
    await connection.execute(
      "UPDATE tidemark.exports e SET state = n.state FROM unnest($1::uuid[], $2::json[]) n (id, state) WHERE e.id = n.id",
      [rows.map(({ id }) => id), rows.map((row) => JSON.stringify(toVersion5(row)))],
    );
  }
  await connection.execute("CLOSE exports");
}
