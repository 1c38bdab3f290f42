/** What patterns and rules mean for the upstream's list of tables. No I/O. */
import { faultOfPattern, tableExcluder } from "@/lib/domain/source/exclusion";
import type { TableRule } from "@/lib/domain/source/rules";
import { namePartsOf, showName } from "@/lib/domain/sql-text";
import type { ListedTable } from "@/lib/domain/views/view";

/** One spelling for `Orders`, `public.orders` and `"public"."orders"`. */
export function fullName(table: string): string {
  const [name = table, schema = "public"] = namePartsOf(table)?.reverse() ?? [];
  return showName({ schema, name });
}

/** Gives a table, and then the partitioned ones above it. */
function lineagesIn(tables: readonly ListedTable[]): (table: string) => string[] {
  const parents = new Map(tables.map(({ table, partition_of }) => [table, partition_of]));
  return function lineageOf(table: string): string[] {
    const parent = parents.get(table);
    return parent ? [table, ...lineageOf(parent)] : [table];
  };
}

/** A pattern that is only half typed matches nothing. */
export function excludedAmong(tables: readonly ListedTable[], patterns: readonly string[]): Set<ListedTable> {
  if (patterns.length === 0) return new Set();
  const isExcluded = tableExcluder(patterns.filter((pattern) => !faultOfPattern(pattern)));
  const lineageOf = lineagesIn(tables);
  return new Set(
    tables.filter(({ table }) =>
      isExcluded({
        sqlName: table,
        ancestors: lineageOf(table)
          .slice(1)
          .map((sqlName) => ({ sqlName })),
      }),
    ),
  );
}

export interface PlacedRule {
  rule: TableRule;
  /** Under its present name. Null if the upstream lacks it, and undefined while that is not known. */
  table: ListedTable | null | undefined;
}

/** The table's own rule, or else that of the nearest partitioned table above it. */
export function ruleCovering(
  placed: readonly PlacedRule[],
  tables: readonly ListedTable[],
  table: string,
): TableRule | undefined {
  return lineagesIn(tables)(table).flatMap((name) => placed.find((one) => one.table?.table === name)?.rule ?? [])[0];
}
