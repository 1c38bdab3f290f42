/** What saving other rules will do to a source, in sentences. No I/O. */
import { nameSome } from "@/app/_ui/format";
import { type ColumnRule, destinationSchemaOf, hasRules, type TableRule } from "@/lib/domain/source/rules";
import type { ListedTable } from "@/lib/domain/views/view";
import { excludedAmong, fullName } from "./listed-tables";
import { choiceOf, type ColumnChoice, columnRuleOf } from "./rule-draft";
import { isSame, type Rules } from "./rule-edits";

export interface Consequence {
  text: string;
  /** It cannot be taken back: what was kept out arrives, or rows are lost. */
  isGrave?: true;
}

/** How much of a value each choice gives away. */
const DISCLOSURE: Record<ColumnChoice, number> = { omit: 0, null: 0, value: 0, hash: 1, email: 1, copy: 2 };

/** `tables` is undefined where the upstream cannot be read. */
export function consequencesOf(before: Rules, after: Rules, tables: readonly ListedTable[] | undefined): Consequence[] {
  const ruled = new Set([...before.table_rules, ...after.table_rules].map(({ table }) => table));
  const ruleOf = ({ table_rules }: Rules, table: string): TableRule =>
    table_rules.find((rule) => rule.table === table) ?? { table };
  return [
    ...(isSame(before.exclude, after.exclude) ? [] : ofExclusions(before.exclude, after.exclude, tables)),
    ...ofSchemas(before.destination_schemas, after.destination_schemas),
    ...[...ruled].flatMap((table) => ofRule(ruleOf(before, table), ruleOf(after, table), tables)),
    ...(hasRules(after) && !hasRules(before) ? [{ text: "The source cannot be cut over while it has rules." }] : []),
  ];
}

function ofExclusions(before: string[], after: string[], tables: readonly ListedTable[] | undefined): Consequence[] {
  const stays = "What was copied stays in the destination until you drop it there.";
  if (!tables) return [{ text: `Tables that are newly excluded are no longer replicated. ${stays}` }];
  const [was, is] = [excludedAmong(tables, before), excludedAmong(tables, after)];
  const leaving = [...is].flatMap(({ table, chosen, partitioned }) => (chosen && !partitioned ? table : []));
  const freed = [...was].flatMap((one) => (is.has(one) || one.partitioned ? [] : one.table));
  const found: Consequence[] = [];
  if (leaving.length > 0) found.push({ text: `No longer replicated: ${nameSome(leaving)}. ${stays}` });
  if (freed.length > 0)
    found.push({
      text: `No longer excluded, and copied if the source’s choice of tables has them: ${nameSome(freed)}.`,
      isGrave: true,
    });
  return found.length > 0 ? found : [{ text: "The patterns change nothing now. They hold for later tables." }];
}

function ofSchemas(before: Record<string, string>, after: Record<string, string>): Consequence[] {
  return Object.keys({ ...before, ...after }).flatMap((schema) => {
    const from = destinationSchemaOf({ schemas: before }, schema);
    const to = destinationSchemaOf({ schemas: after }, schema);
    return from === to ? [] : { text: `In the destination, tables move from schema ${from} to ${to}, with no copy.` };
  });
}

function ofRule(before: TableRule, after: TableRule, tables: readonly ListedTable[] | undefined): Consequence[] {
  if (isSame(before, after)) return [];
  const name = fullName(after.table);
  const listed = tables?.find(({ table }) => fullName(table) === name);
  // Some leaves of a partitioned table may be replicated, although it is not `chosen`.
  if (listed && !listed.chosen && !listed.partitioned)
    return [{ text: `${name} is not replicated now. The change holds once it is.` }];
  const found: Consequence[] = [];
  const keptOut = ({ where, columns = {}, deletes = "apply" }: TableRule): unknown => [where, columns, deletes];
  if (!isSame(keptOut(before), keptOut(after)))
    found.push({
      text:
        tables && !listed
          ? `The upstream has no ${name} now. If it was renamed, it is refreshed, and what is now kept out is removed.`
          : `${name} is refreshed, and what is now kept out is removed from the destination.`,
    });
  if (before.as !== after.as)
    found.push({ text: `In the destination, ${name} is renamed to ${after.as ?? "its own name"}, with no copy.` });
  if (after.where !== undefined && after.where !== before.where)
    found.push({
      text: `PostgreSQL will forbid dropping or retyping the columns that the filter of ${name} reads. If one is outside the key, the table gets REPLICA IDENTITY FULL.`,
    });
  return [...found, ...lossesOf(name, before, after).map((text): Consequence => ({ text, isGrave: true }))];
}

function lossesOf(name: string, before: TableRule, after: TableRule): string[] {
  const disclosureOf = (given: ColumnRule = "copy"): number => DISCLOSURE[choiceOf(given)];
  const bared = Object.entries(before.columns ?? {}).flatMap(([key, given]) =>
    disclosureOf(columnRuleOf(after, key)) > disclosureOf(given) ? key : [],
  );
  const namesColumns = ({ columns = {} }: TableRule): boolean => Object.keys(columns).length > 0;
  return [
    bared.length > 0 && `The destination will see more of these columns of ${name}: ${bared.join(", ")}.`,
    namesColumns(before) && !namesColumns(after) && `New columns of ${name} will arrive as they are.`,
    before.where !== undefined && after.where === undefined && `Every row of ${name} will arrive.`,
    before.deletes === "keep" &&
      after.deletes !== "keep" &&
      `${name} ceases to be an archive: the rows that the upstream has deleted are deleted for good.`,
  ].filter((text) => text !== false);
}
