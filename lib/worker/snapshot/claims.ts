import { listOwnedTables, type OwnedTable } from "../../destination/ownership";
import { setAside } from "../../destination/set-aside";
import { TableError, TransientError } from "../../domain/problem";
import type { Connection } from "../../postgres/connection";
import { quoteName, type QualifiedName } from "../../postgres/quote";
import type { Export } from "../export";
import type { Session } from "../session";

/** Who has which destination table. A unique index has the last word; this gives the reason before any copying. */
export class Claims {
  private constructor(
    private readonly session: Session,
    private readonly owners: Map<string, OwnedTable>,
  ) {}

  static async read(session: Session, signal: AbortSignal): Promise<Claims> {
    const owned = await session.servers.loaders.use(signal, listOwnedTables);
    return new Claims(session, new Map(owned.filter(({ loaded }) => loaded).map((table) => [quoteName(table), table])));
  }

  /** Makes sure that `table` may have this name. The copy of a table that was dropped upstream is moved out of the way. */
  async secure(loader: Connection, table: Export, name: QualifiedName): Promise<void> {
    const { ledger, worker } = this.session;
    const owner = this.owners.get(quoteName(name));
    if (!owner || owner.exportId === table.id) return;
    if (owner.sourceId !== worker.assignment.id)
      throw new TableError({
        code: "table_owned",
        message: `The destination table belongs to source ${owner.sourceName}.`,
        hint: "Remove the table from one of the two sources.",
      });
    const holder = ledger.exports.find(({ id }) => id === owner.exportId);
    if (holder?.record.status !== "dropped")
      throw new TransientError({
        code: "name_in_use",
        message:
          "The destination table of this name is still the copy of a table that was dropped or renamed upstream.",
        hint: "This table follows once that one has made room.",
      });
    await loader.execute("BEGIN");
    const newName = await setAside(loader, name);
    await ledger.exclusively(() => ledger.commit(loader, { removed: [holder] }));
    if (newName === null) return;
    const message = `The copy of the table that was dropped upstream is now named ${newName}, since its name is needed again.`;
    worker.addEvent({ level: "info", code: "table_set_aside", table: table.name, message });
  }
}
