import { quoteIdentifier } from "../../postgres/quote";
import type { ColumnDefinition } from "../read/definition-types";
import type { TargetTable } from "../read/types";

const INTEGERS = ["smallint", "integer", "bigint", "numeric"];

/** Splits `timestamp(3) with time zone[]` into `timestamp with time zone[]` and `[3]`. */
function splitModifier(type: string): { base: string; modifier: number[] } {
  const match = /^([a-z ]+)\(([-\d,]+)\)(.*)$/.exec(type);
  if (!match) return { base: type, modifier: [] };
  const [, head = "", modifier = "", tail = ""] = match;
  return { base: head + tail, modifier: modifier.split(",").map(Number) };
}

/** Whether every value of one type is a value of the other, and prints the same. */
export function holds(target: string, source: string): boolean {
  if (target === source) return true;
  if (target.endsWith("[]") && source.endsWith("[]")) return holds(target.slice(0, -2), source.slice(0, -2));
  if (INTEGERS.includes(source)) return INTEGERS.indexOf(target) > INTEGERS.indexOf(source);

  const asVarchar = (type: string): string => (type === "text" ? "character varying" : type);
  const [to, from] = [splitModifier(asVarchar(target)), splitModifier(asVarchar(source))];
  if (to.base !== from.base || !/^(character varying|bit varying|numeric|time.*)$/.test(to.base)) return false;
  const [[toSize, toScale], [fromSize, fromScale]] = [to.modifier, from.modifier];
  if (toSize === undefined) return true;
  return fromSize !== undefined && toSize >= fromSize && toScale === fromScale;
}

/** Why a table that the destination already has cannot take the upstream's rows without loss. */
export function incompatibilities(
  definition: { columns: readonly Pick<ColumnDefinition, "name" | "type" | "generated">[] },
  target: Pick<TargetTable, "columns">,
): string[] {
  const extra = new Map(target.columns.map((column) => [column.name, column]));
  const found = definition.columns.flatMap(({ name, type, generated }) => {
    const column = extra.get(name);
    const subject = `Column ${quoteIdentifier(name)}`;
    extra.delete(name);
    if (!column) return `${subject} is missing in the destination.`;
    if (column.generated && generated === "no") return `${subject} is generated in the destination but not upstream.`;
    if (!column.generated && generated !== "no") return `${subject} is generated upstream but not in the destination.`;
    if (!holds(column.type, type)) return `${subject} is ${type} upstream but ${column.type} in the destination.`;
    return [];
  });
  const required = [...extra.values()].filter((column) => column.required);
  return [
    ...found,
    ...required.map(({ name }) => `Column ${quoteIdentifier(name)} is only in the destination and needs a value.`),
  ];
}
