import { workerApplicationName } from "../../domain/names";
import { messageOf } from "../../domain/problem";
import type { Definition } from "../../domain/source/definition";
import { Connection } from "../../postgres/connection";
import { endSessionsOf } from "../../postgres/sessions";
import { releasePlaceholders } from "../../schema/ddl/placeholder-parent";
import { withdrawAnnouncement } from "../origins";
import { dropScratchTables } from "../scratch-tables";
import { releaseSequences } from "../sequences";
import { readExports } from "./exports";
import { hasProgressSchema } from "./schema";

/** Forgets a source's progress and parked changes. The copied tables stay, and their sequences are released. */
export async function removeFromDestination(source: {
  sourceId: string;
  definition: Definition;
}): Promise<{ left: string[] }> {
  try {
    await Connection.using(source.definition.destination_url, { applicationName: "tidemark" }, async (connection) => {
      await endSessionsOf(connection, workerApplicationName(source.sourceId));
      if (!(await hasProgressSchema(connection))) return;
      await releaseSequences(connection, source.sourceId);
      const exports = await readExports(connection, source.sourceId);
      await dropScratchTables(
        connection,
        exports.map(({ id }) => id),
      );
      await releasePlaceholders(
        connection,
        exports.map(({ table, baseline }) => baseline?.definition ?? table),
      );
      await withdrawAnnouncement(connection, source.sourceId);
      await connection.execute("DELETE FROM tidemark.sources WHERE id = $1", [source.sourceId]);
    });
    return { left: [] };
  } catch (error) {
    const left = [
      `row ${source.sourceId} of the destination's tidemark.sources, and the view tidemark."origins_${source.sourceId}" (${messageOf(error)})`,
    ];
    if (source.definition.sequences === "locked")
      left.push(`locked sequences, which SELECT tidemark.release_sequences('${source.sourceId}') there releases`);
    return { left };
  }
}
