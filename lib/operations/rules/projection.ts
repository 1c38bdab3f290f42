/** What the worker will make of a table, for those who check or show that beforehand. */
import { randomBytes } from "node:crypto";
import { TableError } from "../../domain/problem";
import type { SourceRules } from "../../domain/source/rules";
import { project } from "../../export/mapping";
import type { Baseline } from "../../export/record";
import type { Connection } from "../../postgres/connection";
import type { Naming } from "../../rules/naming";
import { readArriving, readRulings, UNRULED, type RuleOrder, type Ruling } from "../../rules/read-rules";

/** No request gets to see hashes under a source's own key. */
export const TRIAL_KEY = randomBytes(32).toString("hex");

export type Projection = Pick<Baseline, "definition" | "destination" | "restriction" | "leftOut"> &
  Pick<Ruling, "where">;

export function tryRulings(
  upstream: Connection,
  { bound }: SourceRules,
  oids: readonly number[],
): Promise<Map<number, Ruling | TableError>> {
  return readRulings(
    upstream,
    { boundRules: bound, maskKey: TRIAL_KEY },
    oids.map((oid) => ({ oid })),
  );
}

/** Throws where the table's rules cannot work. */
export async function readProjection(
  upstream: Connection,
  rules: SourceRules,
  naming: Naming,
  order: RuleOrder,
): Promise<Projection> {
  const ruling = (await tryRulings(upstream, rules, [order.oid])).get(order.oid) ?? UNRULED;
  if (ruling instanceof TableError) throw ruling;
  const { restriction, where } = ruling;
  const { definition, leftOut } = await readArriving(upstream, order, restriction);
  return { definition, destination: project(definition, naming), restriction, leftOut, where };
}
