import { readExports } from "../../destination/progress/exports";
import { hasProgressSchema } from "../../destination/progress/schema";
import { listWayBackObstacles, obstacle } from "../../destination/way-back/obstacles";
import { addNotCarried } from "../../domain/jobs/not-carried";
import type { WayBackView } from "../../domain/views/move-view";
import { readCutoverState } from "../../store/jobs/verify-cutover";
import type { Store } from "../../store/store";
import { RequestConnections } from "../sources/connections/request-connections";
import { definitionOf, findSource, refuseIfCutOver } from "../sources/find-source";

/** A quick look, for a page's default. A rehearsal with `reverse` also verifies the tables. */
export async function checkWayBack(store: Store, name: string): Promise<WayBackView> {
  const source = await store.read((db) => findSource(db, name));
  refuseIfCutOver(source);
  const definition = definitionOf(store, source);
  const own = (await store.read((db) => readCutoverState(db, source.id))).wayBack ?? null;
  const found = await RequestConnections.using(definition, async (servers) => {
    const [primary, { connection: destination }] = await Promise.all([
      servers.publisher(),
      servers.open("destination"),
    ]);
    if (!primary) return [obstacle("The upstream is a standby, and the source has no primary_url.")];
    const all = (await hasProgressSchema(destination)) ? await readExports(destination, source.id) : [];
    const records = all.filter(({ state }) => state.name !== "dropped");
    return listWayBackObstacles({ definition, old: primary.connection, destination, records, own });
  });
  return { available: found.length === 0, obstacles: addNotCarried([], found) };
}
