import { isAnyTaken, namesOf } from "../../../destination/names/temporary-names";
import { listOwnedTables, type OwnedTable } from "../../../destination/progress/ownership";
import { TableError } from "../../../domain/problem";
import type { Connection } from "../../../postgres/connection";
import { quoteName } from "../../../postgres/quote";
import type { DestinationDefinition } from "../../../schema/read/definition-types";
import type { Export } from "../../ledger/export";
import { derivedFromRecords } from "../../ledger/ledger";
import type { TaskContext } from "../context";
import { resolveNameConflicts } from "./name-conflicts";

const droppingIn = derivedFromRecords((exports) => exports.filter(({ state }) => state.name === "dropping"));

/** Who has which destination table. A unique index has the last word; this gives the reason before any copying. */
export class Claims {
  private constructor(
    private readonly session: TaskContext,
    private readonly owners: Map<string, OwnedTable>,
  ) {}

  static async read(session: TaskContext, signal: AbortSignal): Promise<Claims> {
    const owned = await session.connections.loaders.use(signal, listOwnedTables);
    return new Claims(session, new Map(owned.filter(({ loaded }) => loaded).map((table) => [quoteName(table), table])));
  }

  /** Makes sure that `table` may have its name. Gives whether another copy has that until `table` takes it over. */
  async secure(loader: Connection, table: Export, definition: DestinationDefinition): Promise<boolean> {
    const owner = this.owners.get(quoteName(definition));
    if (owner && owner.sourceId !== this.session.ledger.fence.sourceId)
      throw new TableError({
        code: "table_owned",
        message: `The destination table belongs to source ${owner.sourceName}.`,
        hint: "Remove the table from one of the two sources.",
      });
    // Resolving conflicts looks at every export, which for each of thousands would take longer than their rows.
    const mayLackPlace = definition.partitionOf !== null && droppingIn(this.session.ledger).length > 0;
    if (!owner && !mayLackPlace && !(await isAnyTaken(loader, namesOf(definition)))) return false;
    return resolveNameConflicts(this.session, loader, table, definition);
  }
}
