/**
 * Brings an enum or a composite type up to date. Several tables share a type and each brings its own previous definition,
 * so every step is chosen by what the destination has now, and a type that already agrees is left alone.
 */
import { isDeepStrictEqual } from "node:util";
import { quoteIdentifier, quoteLiteral, quoteName } from "../../postgres/quote";
import type { Attribute, Prerequisite } from "../read/definition-types";
import { possibleRenames, renameAllSql, type Rename } from "./renames";

function afterRenames(present: readonly string[], renames: readonly Rename[]): string[] {
  return present.map((name) => renames.find(({ from }) => from === name)?.to ?? name);
}

/** A label goes by its name in `previous`, or else by a former one that no other label accounts for. */
function labelRenames(type: Prerequisite, previous: Prerequisite | undefined, present: readonly string[]): Rename[] {
  const labels = type.labels ?? [];
  const oldLabels = new Map(previous?.labels?.map(({ oid, label }) => [oid, label]));
  const strays = new Set(present);
  for (const name of [...oldLabels.values(), ...labels.map(({ label }) => label)]) strays.delete(name);
  return labels.map(({ oid, label, formerNames }) => {
    const old = oldLabels.get(oid) ?? label;
    const former = present.includes(old) ? undefined : formerNames?.find((name) => strays.has(name));
    if (former !== undefined) strays.delete(former);
    return { from: former ?? old, to: label };
  });
}

export function updateEnumSql(type: Prerequisite, previous: Prerequisite | undefined, present: string[]): string[] {
  const alter = `ALTER TYPE ${quoteName(type)}`;
  const wanted = (type.labels ?? []).map(({ label }) => label);
  const wantedSet = new Set(wanted);
  const presentOfWanted = present.filter((label) => wantedSet.has(label));
  if (isDeepStrictEqual(presentOfWanted, wanted)) return [];

  const renames = possibleRenames(labelRenames(type, previous, present), present);
  const renamed = afterRenames(present, renames);
  const additions = wanted.flatMap((label, index) => {
    if (renamed.includes(label)) return [];
    const [before, first] = [wanted[index - 1], renamed[0]];
    let place = "";
    if (before !== undefined) place = `AFTER ${quoteLiteral(before)}`;
    else if (first !== undefined) place = `BEFORE ${quoteLiteral(first)}`;
    return `${alter} ADD VALUE ${quoteLiteral(label)} ${place}`;
  });
  return [
    ...renameAllSql(renames, (from, to) => `${alter} RENAME VALUE ${quoteLiteral(from)} TO ${quoteLiteral(to)}`),
    ...additions,
  ];
}

export function updateCompositeSql(
  type: Prerequisite,
  previous: Prerequisite | undefined,
  present: readonly Attribute[],
): string[] {
  const alter = `ALTER TYPE ${quoteName(type)}`;
  const wanted = type.attributes ?? [];
  const outline = (attributes: readonly Attribute[]): string[][] => attributes.map((a) => [a.name, a.type]);
  if (isDeepStrictEqual(outline(present), outline(wanted))) return [];

  const old = previous?.attributes ?? [];
  const dropped = old.filter(({ attnum }) => !wanted.some((a) => a.attnum === attnum)).map(({ name }) => name);
  const kept = present.map(({ name }) => name).filter((name) => !dropped.includes(name));
  const renames = possibleRenames(
    wanted.map(({ attnum, name }) => ({ from: old.find((a) => a.attnum === attnum)?.name ?? name, to: name })),
    kept,
  );
  return [
    ...dropped.map((name) => `${alter} DROP ATTRIBUTE IF EXISTS ${quoteIdentifier(name)}`),
    ...renameAllSql(
      renames,
      (from, to) => `${alter} RENAME ATTRIBUTE ${quoteIdentifier(from)} TO ${quoteIdentifier(to)}`,
    ),
    // Values are matched to attributes by place, not by name.
    ...wanted.slice(kept.length).map((a) => `${alter} ADD ATTRIBUTE ${quoteIdentifier(a.name)} ${a.type}`),
  ];
}
