import { byTableName } from "../../domain/views/table-order";
import type { MigrationView } from "../../domain/views/view";
import { readNewestJob } from "../../store/jobs/jobs";
import { readCutoverState, readVerifications } from "../../store/jobs/verify-cutover";
import type { Store } from "../../store/store";
import { findSource } from "../sources/find-source";
import { jobView } from "../sources/source-view";
import { readCurrentExports } from "../tables/current-exports";
import { readMove } from "./read-move";

export function getMigration(store: Store, name: string): Promise<MigrationView> {
  return store.read(async (db) => {
    const source = await findSource(db, name);
    const exports = new Set((await readCurrentExports(db, source)).map(({ table }) => table));
    const verify = await readNewestJob(db, source.id, "verify");
    const cutover = await readNewestJob(db, source.id, "cutover");
    return {
      verifications: (await readVerifications(db, source.id))
        .filter(({ table }) => exports.has(table))
        .sort(byTableName),
      verify: verify ? { ...jobView(verify, name), result: null } : null,
      schema: verify?.result?.schema ?? null,
      cutover: cutover ? jobView(cutover, name) : null,
      move: await readMove(db, source),
      writers_stopped: (await readCutoverState(db, source.id)).writersStopped !== null,
    };
  });
}
