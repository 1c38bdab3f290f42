/**
 * How requests change a source's choices. The worker makes a new export for a table whose revision has changed, so a
 * table that stays must keep its own. No I/O.
 */
import type { ExistingRows } from "../../domain/source/definition";
import { nameExcluder, namesOneTable } from "../../domain/source/exclusion";
import type { ChosenTable, SelectableTable, TableChoices } from "../../domain/source/selection";
import { parseSqlName } from "../../domain/sql-text";

type UpstreamTable = SelectableTable & { oid: number };

export interface NamedTable {
  name: string;
  /** The table itself, or the leaves of a partitioned one. */
  meant: readonly UpstreamTable[];
}

export function choicesAfterAdding(
  choices: TableChoices,
  present: readonly ChosenTable<SelectableTable>[],
  named: readonly NamedTable[],
  request: { revision: number; existingRows?: ExistingRows },
): TableChoices {
  const revisions = new Map(present.map(({ table, revision }) => [table.sqlName, revision]));
  const next = { ...choices };
  for (const { name, meant } of named) {
    const staying = meant.flatMap(({ sqlName }) => revisions.get(sqlName) ?? []);
    if (staying.length === 0) {
      next[name] = { chosen: true, ...request, addedOids: meant.map(({ oid }) => oid) };
      continue;
    }
    // The parent's choice is for partitions yet to come, and must not be newer than that of any leaf that stays.
    next[name] = { chosen: true, revision: staying.reduce((a, b) => Math.min(a, b)) };
    for (const { sqlName, oid } of meant)
      if (!revisions.has(sqlName)) next[sqlName] = { chosen: true, ...request, addedOids: [oid] };
  }
  return next;
}

/** `oids` are the upstream's, by name, where they are known. */
export function choicesAfterRemoving(
  choices: TableChoices,
  oids: ReadonlyMap<string, number | undefined>,
  revision: number,
): TableChoices {
  return {
    ...choices,
    ...Object.fromEntries([...oids].map(([name, oid]) => [name, { chosen: false, revision, oid }])),
  };
}

/** For a new `tables`, which picks `wanted` and overrules every earlier request. */
export function choicesAfterReplacing(
  present: readonly ChosenTable<SelectableTable>[],
  wanted: readonly UpstreamTable[],
  revision: number,
): TableChoices {
  const staying = new Map(present.map((entry) => [entry.table.sqlName, entry]));
  const next: TableChoices = {};
  for (const { sqlName, oid } of wanted) {
    const stays = staying.get(sqlName);
    if (!stays) next[sqlName] = { chosen: true, revision, addedOids: [oid] };
    else if (stays.revision > 0)
      next[sqlName] = {
        chosen: true,
        revision: stays.revision,
        existingRows: stays.existingRows,
        addedOids: stays.addedOids?.filter((one) => one === oid),
      };
  }
  return next;
}

/**
 * A pattern that names one table removes it too, so that it stays out under a later name. One with a wildcard does not: a
 * table is often made under a temporary name, and should join once it has its own.
 */
export function choicesAfterExcluding(
  choices: TableChoices,
  tables: readonly UpstreamTable[],
  { former, patterns, revision }: { former: readonly string[]; patterns: readonly string[]; revision: number },
): TableChoices {
  const namedOnlyIn = (some: readonly string[], others: readonly string[]): ((sqlName: string) => boolean) => {
    const excludes = nameExcluder(some.filter((pattern) => namesOneTable(pattern) && !others.includes(pattern)));
    return (sqlName) => excludes(parseSqlName(sqlName));
  };
  const [isLetIn, isKeptOut] = [namedOnlyIn(former, patterns), namedOnlyIn(patterns, former)];
  return choicesAfterRemoving(
    Object.fromEntries(Object.entries(choices).filter(([name, { chosen }]) => chosen || !isLetIn(name))),
    new Map(tables.flatMap(({ sqlName, oid }) => (isKeptOut(sqlName) ? [[sqlName, oid]] : []))),
    revision,
  );
}
