/** A reverse source's progress, which the cutover before it writes into the old database. Its position stays 0 until it starts. */
import { randomUUID } from "node:crypto";
import { chunksOf } from "../../domain/chunks";
import type { ExportRecord } from "../../export/record";
import type { Connection } from "../../postgres/connection";
import { runPipeline } from "../../postgres/pipeline";
import { saveExportStatement } from "../progress/exports";
import { migrateProgressSchema } from "../progress/schema";
import { SEALED_EPOCH } from "../progress/seal";

const SAVED_AT_ONCE_MAX = 200;

export async function createReverseProgress(
  old: Connection,
  { id, name }: { id: string; name: string },
  publicationOids: readonly (number | null)[],
): Promise<void> {
  await migrateProgressSchema(old);
  await old.execute(
    `INSERT INTO tidemark.sources (id, name, epoch, generation, publication_oids) VALUES ($1, $2, $3, 1, $4)
     ON CONFLICT (id) DO UPDATE SET publication_oids = excluded.publication_oids`,
    [id, name, randomUUID(), publicationOids],
  );
}

/** Keeps the exports `kept`, and adds `records`. An earlier leg of the move gives up its claim on those tables. */
export async function saveReverseExports(
  old: Connection,
  sourceId: string,
  kept: readonly string[],
  records: readonly ExportRecord[],
): Promise<void> {
  await old.transaction(async () => {
    await old.execute("SET LOCAL synchronous_commit = local");
    await old.execute("DELETE FROM tidemark.exports WHERE source_id = $1 AND id <> ALL ($2::uuid[])", [sourceId, kept]);
    await old.execute(
      `DELETE FROM tidemark.exports WHERE source_id IN (SELECT id FROM tidemark.sources WHERE epoch = $1)
         AND (schema_name, table_name) IN (SELECT * FROM unnest($2::text[], $3::text[]))`,
      [SEALED_EPOCH, records.map(({ table }) => table.schema), records.map(({ table }) => table.name)],
    );
    for (const some of chunksOf(records, SAVED_AT_ONCE_MAX))
      await runPipeline(
        old,
        some.map((record) => saveExportStatement({ sourceId }, record)),
      );
  });
}
