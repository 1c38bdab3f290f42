/** Decides which sequences are followed, which sequence of the destination stands for each, and when one may go back. */
import type { SequenceReading, SequenceRecord } from "../../../destination/sequences";
import type { TableSelection } from "../../../domain/source/definition";
import { nameExcluder } from "../../../domain/source/exclusion";
import { sameName, quoteName, type QualifiedName } from "../../../postgres/quote";
import { nameIn, type Naming } from "../../../rules/naming";
import { isTemporaryName } from "../../../schema/ddl/renames";
import { ancestorsOf } from "../../../schema/read/ancestors";
import type { TableBody, TableDefinition } from "../../../schema/read/definition-types";
import type { Sequence } from "../../../schema/read/sequences";

export interface Pairing {
  sequence: Sequence;
  /** What it is to be called in the destination. */
  name: QualifiedName;
  /** Null where it is to be created. */
  target: Sequence | null;
  /** The target is to get that name. */
  renames: boolean;
  /** Another followed sequence, which still has that name. */
  inTheWay: Sequence | null;
  /** The name to remember. It stays the old one while the target waits to move with its table. */
  knownAs: QualifiedName;
}

export interface Catalogs {
  upstream: readonly Sequence[];
  destination: readonly Sequence[];
  records: ReadonlyMap<number, SequenceRecord>;
  selection: TableSelection;
  exclude: readonly string[];
  naming: Naming;
  /** Of the tables that have been copied, as the destination has them. */
  definitions: readonly TableDefinition[];
  /** The OIDs of the destination's tables whose originals own a sequence, by quoted name. */
  destinationTables: ReadonlyMap<string, number>;
}

/** The tables whose columns may own sequences, by upstream OID. */
export function ownersAmong(definitions: readonly TableDefinition[]): Map<number, TableBody> {
  return new Map(definitions.flatMap((table) => [...ancestorsOf(table), table]).map((body) => [body.oid, body]));
}

export function usesSequences(definition: TableDefinition): boolean {
  const hasIdentity = ({ columns }: TableBody): boolean => columns.some(({ identity }) => identity);
  return (
    hasIdentity(definition) ||
    definition.prerequisites.some((o) => o.kind === "sequence" || (o.table && hasIdentity(o.table)))
  );
}

export function pairSequences(catalogs: Catalogs): Pairing[] {
  const { records, selection, definitions, destination } = catalogs;
  const owners = ownersAmong(definitions);
  const used = new Set(
    definitions.flatMap(({ prerequisites }) =>
      prerequisites.filter(({ kind }) => kind === "sequence").map(({ oid }) => oid),
    ),
  );
  const byOid = new Map(destination.map((sequence) => [sequence.oid, sequence]));
  const byName = new Map(destination.map((sequence) => [quoteName(sequence), sequence]));
  const byColumn = new Map(destination.map((s) => [`${s.owner?.oid ?? ""} ${s.owner?.column ?? ""}`, s]));

  const ofColumn = ({ owner }: Sequence): Sequence | undefined => {
    const table = owner && owners.get(owner.oid);
    const column = table?.columns.find(({ attnum }) => attnum === owner?.attnum);
    const tableOid = table && catalogs.destinationTables.get(quoteName(table));
    return column && tableOid ? byColumn.get(`${tableOid} ${column.name}`) : undefined;
  };
  const isExcluded = nameExcluder(catalogs.exclude);
  const isChosen = (sequence: Sequence): boolean => {
    const { oid, owner, schema } = sequence;
    // It comes and goes with its column, and one made beforehand would be in that column's way.
    if (owner?.identity) return ofColumn(sequence) !== undefined;
    if (used.has(oid)) return true;
    if (owner?.canBeCopied) return owners.has(owner.oid) && records.has(oid);
    return (
      !isExcluded(sequence) && (selection === "all" || ("schemas" in selection && selection.schemas.includes(schema)))
    );
  };
  const chosen = catalogs.upstream.filter(isChosen);
  const claimed = new Map(chosen.map(({ oid }) => [records.get(oid)?.target, oid]));

  return chosen.flatMap((sequence): Pairing | [] => {
    const record = records.get(sequence.oid);
    const wanted = nameIn(catalogs.naming, sequence);
    const namesake = byName.get(quoteName(wanted));
    const isTaken = namesake !== undefined && (claimed.get(namesake.oid) ?? sequence.oid) !== sequence.oid;
    const target = sequence.owner?.identity
      ? ofColumn(sequence)
      : ((isTaken ? undefined : namesake) ?? byOid.get(record?.target ?? 0) ?? ofColumn(sequence));
    // One that the user named otherwise keeps its name.
    const lagsInName =
      target !== undefined &&
      !sameName(target, wanted) &&
      (isTemporaryName(target.name) || (record !== undefined && sameName(target, record.reading)));
    const mustWait =
      lagsInName &&
      ((target.owner !== null && target.schema !== wanted.schema) || (namesake !== undefined && !isTaken));
    const renames = lagsInName && !mustWait;
    const { schema, name } = mustWait ? target : wanted;
    const inTheWay = isTaken && (renames || !target) ? namesake : null;
    return { sequence, name: wanted, target: target ?? null, renames, inTheWay, knownAs: { schema, name } };
  });
}

/**
 * A lower position alone proves nothing: a crash loses advances that were not yet flushed, a restarted standby replays
 * old ones, and a standby runs ahead of its primary. But one run of one server shows only what really happened.
 */
export function wasMovedBack(earlier: SequenceReading, now: SequenceReading): boolean {
  if (now.run === null) return false;
  if (earlier.file !== now.file) return true;
  const ahead = (BigInt(now.value) - BigInt(earlier.value)) * BigInt(now.options.increment);
  return earlier.run === now.run && (ahead < 0n || (ahead === 0n && earlier.isCalled && !now.isCalled));
}
