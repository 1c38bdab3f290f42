import type { Connection } from "../../postgres/connection";
import { quoteIdentifier, quoteName, sameName } from "../../postgres/quote";
import { earlierOf } from "../diff/earlier-object";
import type { Prerequisite, TableDefinition } from "../read/definition-types";
import { findObjects } from "../read/find-objects";

interface DomainChange {
  alter: string;
  from: Prerequisite["domain"];
  to: NonNullable<Prerequisite["domain"]>;
  droppedChecks: Prerequisite[];
  addedChecks: Prerequisite[];
}

function checksOf(definition: TableDefinition, domain: Prerequisite | undefined): Prerequisite[] {
  return definition.prerequisites.filter((check) => check.kind === "domain check" && domain && sameName(check, domain));
}

function domainChanges(from: TableDefinition, to: TableDefinition): DomainChange[] {
  const without = (checks: Prerequisite[], others: Prerequisite[]): Prerequisite[] =>
    checks.filter((check) => !others.some((other) => other.create[0] === check.create[0]));
  return to.prerequisites.flatMap((type) => {
    if (!type.domain || type.optional) return [];
    const old = earlierOf(type, to, from) ?? from.prerequisites.find((other) => other.domain && sameName(other, type));
    const [before, after] = [checksOf(from, old), checksOf(to, type)];
    return {
      alter: `ALTER DOMAIN ${quoteName(type)}`,
      from: old?.domain,
      to: type.domain,
      droppedChecks: without(before, after),
      addedChecks: without(after, before),
    };
  });
}

export function loosenDomainsSql(fromTable: TableDefinition, toTable: TableDefinition): string[] {
  return domainChanges(fromTable, toTable).flatMap(({ alter, from, to, droppedChecks }) => [
    ...droppedChecks.map(({ signature }) => `${alter} DROP CONSTRAINT IF EXISTS ${quoteIdentifier(signature)}`),
    ...(from?.notNull && !to.notNull ? [`${alter} DROP NOT NULL`] : []),
  ]);
}

export async function tightenDomainsSql(
  destination: Connection,
  fromTable: TableDefinition,
  toTable: TableDefinition,
): Promise<string[]> {
  const changes = domainChanges(fromTable, toTable);
  const added = changes.flatMap(({ addedChecks }) => addedChecks);
  const found = await findObjects(destination, added);
  return [
    ...added.filter((check) => !found.has(check)).flatMap(({ create }) => create),
    ...changes.flatMap(({ alter, from, to }) => [
      ...(from && !from.notNull && to.notNull ? [`${alter} SET NOT NULL`] : []),
      ...(from && from.default !== to.default ? [`${alter} SET DEFAULT ${to.default ?? "NULL"}`] : []),
    ]),
  ];
}
