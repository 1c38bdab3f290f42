import type { Baseline } from "../../../export/record";
import { quoteName } from "../../../postgres/quote";
import { lineOf } from "../../../schema/read/ancestors";
import type { Export } from "../../ledger/export";
import { withoutQuotes } from "../../ledger/successors";

/** Tables with a link in common have a parent in common, or one takes over the other's name. */
function linksOf({ upstream: { name, ancestors } }: Export, { shape, definition }: Baseline): string[] {
  const family = [...lineOf(definition), ...definition.inheritanceParents];
  return [name, shape.sqlName, ...ancestors, ...family.map(quoteName)].map(withoutQuotes);
}

/** Splits the copied tables into groups whose schemas must change together. */
export function groupRelatives(tables: readonly Export[]): Export[][] {
  const links = new Map(
    tables
      .filter(({ state }) => state.name !== "dropped")
      .flatMap((table) => (table.record.baseline ? [[table, linksOf(table, table.record.baseline)] as const] : [])),
  );
  const linked = new Map<string, Export[]>();
  for (const [table, own] of links)
    for (const link of own) (linked.get(link) ?? linked.set(link, []).get(link))?.push(table);

  const groups: Export[][] = [];
  for (const first of links.keys()) {
    const group = new Set([first]);
    for (const table of group) {
      for (const link of links.get(table) ?? []) {
        for (const other of linked.get(link) ?? []) group.add(other);
        linked.delete(link);
      }
      links.delete(table);
    }
    groups.push([...group]);
  }
  return groups;
}

/** The copied tables outside `group` that are related to it. */
export function relativesOf(group: readonly Export[], all: readonly Export[]): Export[] {
  const members = new Set(group);
  return groupRelatives(all)
    .filter((tables) => tables.some((table) => members.has(table)))
    .flatMap((tables) => tables.filter((table) => !members.has(table)));
}
