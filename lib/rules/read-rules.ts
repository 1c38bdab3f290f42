/** Applies a source's rules to tables as the upstream's catalog has them. A source with none costs no query. */
import { TableError } from "../domain/problem";
import type { BoundRule } from "../domain/source/rules";
import type { Connection } from "../postgres/connection";
import { readDefinition } from "../schema/read/definition";
import type { TableDefinition } from "../schema/read/definition-types";
import { readLineages, readTableFacts, type TableFacts } from "./facts";
import { keyIdOf } from "./mask";
import { narrowTable } from "./narrow";
import { matchRules, resolveRules, restricts, type Resolution } from "./resolve";
import type { Restriction } from "./restriction";

export interface RuleOrder {
  oid: number;
  /** What it has been under. */
  earlier?: Restriction | undefined;
  /** Names that it has had, and that a rule may have. */
  formerNames?: readonly string[];
  published?: readonly string[] | null | undefined;
}

export interface Ruling extends Resolution {
  /** As it is now. Null where no rule holds. */
  table: TableFacts | null;
}

export const UNRULED: Ruling = { restriction: undefined, where: null, table: null };

/** By OID. An error says why the table's rules cannot work. A table that has been dropped may be absent. */
export async function readRulings(
  connection: Connection,
  { boundRules, maskKey }: { boundRules: readonly BoundRule[]; maskKey: string },
  orders: readonly RuleOrder[],
): Promise<Map<number, Ruling | TableError>> {
  const rules = boundRules.filter(restricts);
  if (rules.length === 0 || orders.length === 0) return new Map(orders.map(({ oid }) => [oid, UNRULED]));
  const lineages = await readLineages(
    connection,
    orders.map(({ oid }) => oid),
  );
  const found = orders.flatMap((order) => {
    const lineage = lineages.get(order.oid);
    const formerNames = [...(order.earlier?.ruleNames ?? []), ...(order.formerNames ?? [])];
    return lineage ? { ...order, lineage, matches: matchRules(rules, lineage, formerNames) } : [];
  });
  const ruled = found.flatMap(({ lineage, matches }) => (matches.length > 0 ? lineage.map(({ oid }) => oid) : []));
  const facts = await readTableFacts(connection, [...new Set(ruled)]);
  const keyId = keyIdOf(maskKey);

  const rulings = new Map<number, Ruling | TableError>();
  for (const { oid, lineage, matches, earlier, published = null } of found)
    try {
      const table = facts.get(oid);
      if (matches.length === 0) rulings.set(oid, UNRULED);
      else if (table)
        rulings.set(oid, { ...resolveRules(matches, { lineage, facts, earlier, published }, keyId), table });
    } catch (error) {
      if (!(error instanceof TableError)) throw error;
      rulings.set(oid, error);
    }
  return rulings;
}

/** What arrives of a table, still under the upstream's names. It has nothing that only a column which is left out needs. */
export async function readArriving(
  connection: Connection,
  { oid, published }: Pick<RuleOrder, "oid" | "published">,
  restriction: Restriction | undefined,
): Promise<{ definition: TableDefinition; leftOut: string[] }> {
  let leftOut: string[] = [];
  const definition = await readDefinition(connection, oid, published, (whole) => {
    if (!restriction) return whole;
    const narrowed = narrowTable(whole, restriction);
    if (whole.part.oid === oid) ({ leftOut } = narrowed);
    return narrowed.table;
  });
  return { definition, leftOut };
}
