/** What a table's change means for the views that read it. */
import type { Connection } from "../../postgres/connection";
import { quoteName, sameName } from "../../postgres/quote";
import { ancestorChanges, named, TableChange } from "../diff/table-change";
import type { ColumnDefinition, DestinationDefinition } from "../read/definition-types";
import { findBody } from "../read/table-body";
import type { TargetTable } from "../read/types";
import type { Footing } from "../read/views";
import { renameColumnsSql } from "./alter-columns";
import { attempt } from "./ddl-observer";
import { renameSql } from "./renames";

export interface Redefinition {
  from: DestinationDefinition;
  to: DestinationDefinition;
}

/** What PostgreSQL would refuse to drop or retype under a view, by its present names. Null if there is nothing. No I/O. */
export function footingLost({ from, to }: Redefinition, live: Pick<TargetTable, "columns">): Footing | null {
  const change = new TableChange(from, to);
  const isLost = ({ name, type }: TargetTable["columns"][number]): boolean => {
    const old = named(from.columns, name);
    const isItsFuture = (column: ColumnDefinition): boolean =>
      old ? change.earlierColumn(column) === old : column.name === name;
    const column = to.columns.find(isItsFuture);
    if (!column) return old !== undefined;
    const isGenerated = column.generated !== "no" || old?.generated === "virtual";
    if (isGenerated && change.hasNewExpression(column)) return true;
    if (old && old.collation !== column.collation) return true;
    return change.differs(column, "type") && type !== column.type;
  };
  const columns = live.columns.filter(isLost).map(({ name }) => name);
  const key = from.indexes.find(({ kind }) => kind === "primary key");
  const primaryKey = key !== undefined && !to.indexes.some((index) => change.earlierRule(from.indexes, index) === key);
  return columns.length > 0 || primaryKey ? { table: from, columns, primaryKey } : null;
}

/**
 * A view follows a rename by itself, but its text does not. So `read` runs while the tables and their columns have the
 * names that they are about to get.
 */
export async function underNewNames<Result>(
  destination: Connection,
  changes: readonly Redefinition[],
  read: () => Promise<Result>,
): Promise<Result> {
  await destination.execute("SAVEPOINT new_names");
  const done = new Set<string>();
  for (const { from, to } of changes) {
    // A partition's columns are renamed through the table at the top, which has its new name already.
    const root = ancestorChanges(from, to).at(-1);
    const holder = root?.to ?? from;
    const real = done.has(quoteName(holder)) ? undefined : await findBody(destination, holder);
    done.add(quoteName(holder));
    const renames = real ? renameColumnsSql(root ?? new TableChange(from, to), real) : [];
    if (renames.length > 0) await attempt(destination, renames.join(";"));
    if (!sameName(from, to)) await attempt(destination, renameSql("TABLE", from, to).join(";"));
  }
  const result = await read();
  await destination.execute("ROLLBACK TO new_names; RELEASE new_names");
  return result;
}
