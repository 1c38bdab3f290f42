import { workerApplicationName } from "../../domain/names";
import { messageOf } from "../../domain/problem";
import type { Definition } from "../../domain/source/definition";
import { Connection } from "../../postgres/connection";
import { endSessionsOf } from "../../postgres/sessions";
import { releasePlaceholders } from "../../schema/ddl/placeholder-parent";
import { leaveKeptPlaces } from "../names/dropped-copies";
import { withdrawAnnouncement } from "../origins";
import { dropScratchTables } from "../scratch-tables";
import { releaseSequences } from "../sequences";
import { readLifted, restoreLifted } from "../way-back/lifted";
import { endWriteRefusal } from "../write-refusal";
import { dropProgressSchemaIfUnused } from "./drop-schema";
import { readExports } from "./exports";
import { hasProgressSchema, migrateProgressSchema } from "./schema";

export interface Removal {
  /** Another try may remove these. */
  left: string[];
  /** What was lifted for a reverse source, and the rows or columns no longer fit. */
  unrestored?: string[];
}

/** Forgets a source's progress and parked changes. The tables stay, with their sequences released and their triggers back. */
export async function removeFromDestination(source: {
  sourceId: string;
  definition: Pick<Definition, "destination_url" | "sequences" | "destination_writes">;
  /** Also the `tidemark` schema, if this was its last source. */
  dropsSchema?: boolean;
}): Promise<Removal> {
  try {
    const options = { applicationName: "tidemark", settings: { default_transaction_read_only: "off" } };
    return await Connection.using(source.definition.destination_url, options, async (connection) => {
      await endSessionsOf(connection, workerApplicationName(source.sourceId));
      if (!(await hasProgressSchema(connection))) return { left: [] };
      await migrateProgressSchema(connection);
      const lifted = await readLifted(connection, source.sourceId);
      const unrestored = (await restoreLifted(connection, source.sourceId, lifted, ["restore", "validate"])).map(
        ({ label, reason, sql }) =>
          `${label} is not as it was in the destination (${reason}), which this mends: ${sql}`,
      );
      await endWriteRefusal(connection, source.sourceId, null);
      await releaseSequences(connection, source.sourceId);
      const exports = await readExports(connection, source.sourceId);
      await dropScratchTables(
        connection,
        exports.map(({ id }) => id),
      );
      await releasePlaceholders(
        connection,
        exports.map(({ table, baseline }) => baseline?.destination ?? table),
      );
      await leaveKeptPlaces(connection, exports);
      await withdrawAnnouncement(connection, source.sourceId);
      await connection.execute("DELETE FROM tidemark.sources WHERE id = $1", [source.sourceId]);
      if (source.dropsSchema) await dropProgressSchemaIfUnused(connection);
      return { left: [], unrestored };
    });
  } catch (error) {
    const left = [
      `row ${source.sourceId} of the destination's tidemark.sources, and the view tidemark."origins_${source.sourceId}" (${messageOf(error)})`,
    ];
    if (source.definition.sequences === "locked")
      left.push(`locked sequences, which SELECT tidemark.release_sequences('${source.sourceId}') there releases`);
    if (source.definition.destination_writes === "refused")
      left.push("the destination's read-only setting, and for a reverse source all that its tidemark.lifted lists");
    return { left };
  }
}
