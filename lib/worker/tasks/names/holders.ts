/** The copies that have the names which a table or its parents are to get. Readers use those names until they pass. */
import { vacateBelongings } from "../../../destination/names/dropped-copies";
import { TransientError } from "../../../domain/problem";
import type { Baseline } from "../../../export/record";
import { isChangingSchema } from "../../../export/status";
import type { Connection } from "../../../postgres/connection";
import { sameName, type QualifiedName } from "../../../postgres/quote";
import type { TableBody } from "../../../schema/read/definition-types";
import { changedMeanwhile } from "../../common/errors";
import type { Export } from "../../ledger/export";
import type { Ledger } from "../../ledger/ledger";
import { readParentCopies, type ParentCopy } from "./parent-names";

export interface Holding {
  /** The table that is to get the name. */
  wanted: TableBody;
  /** Whose copy has the name, or is a partition of `parent`, which has it. */
  holder: Export;
  parent: ParentCopy | null;
}

export function waitingFor({ name }: Export): TransientError {
  const message = `The table needs a name or a place that the copy of ${name} still has.`;
  return new TransientError({ code: "name_in_use", message, hint: "It follows once that one has given it up." });
}

export function isToBeAltered({ record }: Export): boolean {
  return isChangingSchema(record) || record.state.name === "needs_refresh" || record.state.name === "dropping";
}

export function isDropped({ holder }: Holding): boolean {
  return holder.state.name === "dropped";
}

function hasName({ record }: Export, name: QualifiedName): boolean {
  return record.baseline !== null && sameName(record.table, name);
}

/** `line` is the definition of `table`, and as many of its ancestors as are in question. */
export function holdingsOf(
  { exports }: Ledger,
  parents: readonly ParentCopy[],
  table: Export,
  line: readonly TableBody[],
): Holding[] {
  return line.flatMap((wanted, level): Holding[] => {
    const named = parents.filter(({ present }) => sameName(present, wanted));
    if (level === 0 ? hasName(table, wanted) : named.some(({ oid }) => oid === wanted.oid)) return [];
    const [parent = null] = named;
    const holder = parent?.below ?? exports.find((other) => hasName(other, wanted));
    return holder ? [{ wanted, holder, parent }] : [];
  });
}

export async function readHoldings(
  ledger: Ledger,
  loader: Connection,
  table: Export,
  line: readonly TableBody[],
): Promise<Holding[]> {
  return holdingsOf(ledger, await readParentCopies(ledger, loader), table, line);
}

/** Frees the names of the sequences and indexes of those holders that were dropped upstream. */
export async function vacateDroppedHolders(
  loader: Connection,
  table: Export,
  holdings: readonly Holding[],
): Promise<void> {
  const shared = table.record.baseline?.destination.prerequisites.filter(({ kind }) => kind === "sequence");
  for (const { wanted } of holdings.filter(isDropped)) await vacateBelongings(loader, wanted, shared);
}

/** Behind the gate: throws unless a living table's copy may get other names than those of `baseline`. */
export function checkMayVacate(holder: Export, baseline: Baseline): void {
  if (holder.record.baseline !== baseline) throw changedMeanwhile();
  // A last replay counts on the table's name. So does a refresh, once it has passed this gate between catch-up and merge.
  const { phase } = holder.progress;
  const needsName = holder.state.name === "dropping" || phase === "catch_up" || phase === "merge";
  if (needsName || !isToBeAltered(holder)) throw waitingFor(holder);
}
