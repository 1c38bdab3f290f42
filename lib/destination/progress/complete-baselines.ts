/**
 * The migration to version 4, whose baselines hold more facts. Those cannot be read now, since the upstream may have
 * changed. Each gets a value that at worst looks like a change of schema, which is then followed as any other.
 */
import type { Connection } from "../../postgres/connection";

const PAGE_ROWS = 200;

/** Spelled out, since today's types will change and this migration must not. */
interface Version3 {
  shape: { columns: { attnum: number }[]; types: { labels: object[] }[] };
  definition: { columns: object[]; checks: object[]; indexes: object[] };
}

function completed({ shape, definition }: Version3): object {
  const heldBy = shape.columns.map(({ attnum }) => attnum);
  const types = shape.types.map((type) => ({
    heldBy,
    ...type,
    labels: type.labels.map((label) => ({ catalogXmin: "", isOriginal: false, ...label })),
  }));
  return {
    shape: { ...shape, types },
    definition: {
      ...definition,
      columns: definition.columns.map((column) => ({ inherited: false, inheritedNotNull: false, ...column })),
      checks: definition.checks.map((check) => ({ inherited: false, ...check })),
      indexes: definition.indexes.map((index) => ({ statistics: [], ...index })),
    },
  };
}

export async function completeBaselines(connection: Connection): Promise<void> {
  await connection.execute(
    "DECLARE baselines CURSOR FOR SELECT id, baseline FROM tidemark.exports WHERE baseline IS NOT NULL",
  );
  for (;;) {
    const rows = await connection.rows<{ id: string; baseline: Version3 }>(`FETCH ${PAGE_ROWS} FROM baselines`);
    if (rows.length === 0) break;
    await connection.execute(
      "UPDATE tidemark.exports e SET baseline = n.baseline FROM unnest($1::uuid[], $2::json[]) n (id, baseline) WHERE e.id = n.id",
      [rows.map(({ id }) => id), rows.map(({ baseline }) => JSON.stringify({ ...baseline, ...completed(baseline) }))],
    );
  }
  await connection.execute("CLOSE baselines");
}
