import type { SourceSummary } from "../../domain/views/dashboard-view";
import { tallyTables } from "../../domain/views/tally";
import { readVerdicts } from "../../store/jobs/verdicts";
import { readSources, type SourceRow } from "../../store/sources/sources";
import type { Database, Store } from "../../store/store";
import { headOf } from "../sources/source-view";
import { readCurrentExports } from "../tables/current-exports";

export function listSummaries(store: Store): Promise<SourceSummary[]> {
  return store.read(async (db) => {
    const summaries: SourceSummary[] = [];
    for (const source of await readSources(db)) {
      const { upstream, destination } = source.definition;
      summaries.push({
        ...headOf(source),
        definition: { upstream, destination },
        tables: source.tableTally ?? tallyTables([]),
        differing: await readDiffering(db, source),
      });
    }
    return summaries;
  });
}

async function readDiffering(db: Database, source: SourceRow): Promise<string[]> {
  const verdicts = await readVerdicts(db, source.id, "differing");
  const differing = [...verdicts].filter(([, { verdict }]) => verdict === "differs").map(([table]) => table);
  if (differing.length === 0) return [];
  // A verification outlasts its table's removal until the next one.
  const exports = new Set((await readCurrentExports(db, source)).map(({ table }) => table));
  return differing.filter((table) => exports.has(table)).sort();
}
