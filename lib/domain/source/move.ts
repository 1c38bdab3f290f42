/**
 * A move is a source and the reverse sources that follow from it. Each is one leg: the first copies, and each later one
 * begins where the cutover of the one before it ended, and runs the other way.
 */
import { parseLsn, type Lsn, type LsnText } from "../lsn";
import type { Definition } from "./definition";
import { chooseTables, type SelectableTable, type TableChoices } from "./selection";

const NAME_CHARS_MAX = 63;

/** A check that reads tables, which a destination has to do without. */
export interface NamedCheck {
  kind: "TABLE" | "DOMAIN";
  holder: { schema: string; name: string };
  name: string;
}

export interface ReverseStart {
  /** Its upstream's commits below this are the former leg's own writes. */
  position: LsnText;
  checks: NamedCheck[];
  /** The former leg's, which watches this one's destination for others' writes. */
  formerSlot: string;
}

/** A source's place in a move. One that no cutover has reversed has none. */
export interface MoveLeg {
  /** The first leg's id and name. */
  moveId: string;
  moveName: string;
  /** From 0. */
  leg: number;
  /** Of a reverse source. */
  start: ReverseStart | null;
  /** The next leg. It may have been deleted. */
  reverseId: string | null;
  /** How far that one's cutover has come. Once it has `returned`, this source's upstream takes writes again. */
  wayBack: "returning" | "returned" | null;
}

export function isReverse(move: MoveLeg | null): boolean {
  return Boolean(move?.start);
}

/** What the source's slot holds below this is not the source's to see. A recovery makes a slot that holds none of that. */
export function firstOwnPosition({ move, generation }: { move: MoveLeg | null; generation: number }): Lsn {
  return move?.start && generation === 1 ? parseLsn(move.start.position) : 0n;
}

/** A definition as the reverse source's servers see it. */
export function reversed(definition: Definition): Definition {
  const { upstream_url, destination_url, primary_url } = definition;
  const urls = { upstream_url: destination_url, destination_url: primary_url ?? upstream_url, primary_url: null };
  return { ...definition, ...urls, publication: null };
}

/** `shop`, then `shop_back`, `shop_2`, `shop_back_2` and so on. */
export function chooseLegName(moveName: string, leg: number, taken: readonly string[]): string {
  for (let trip = Math.floor(leg / 2) + 1; ; trip++) {
    const suffix = `${leg % 2 === 1 ? "_back" : ""}${trip > 1 ? `_${trip}` : ""}`;
    const name = moveName.slice(0, NAME_CHARS_MAX - suffix.length) + suffix;
    if (!taken.includes(name)) return name;
  }
}

/** The reverse source's choices: of `tables` it takes just those that `arrived`, and later ones as its forerunner would. */
export function reverseChoices<Table extends SelectableTable>(
  tables: readonly Table[],
  arrived: ReadonlySet<Table>,
  selection: Definition["tables"],
  forward: TableChoices,
): TableChoices {
  const choices: TableChoices = Object.fromEntries(
    Object.entries(forward).map(([name, { chosen, revision }]) => [name, { chosen, revision }]),
  );
  const revision = revisionOf(choices) + 1;
  const request = { tables: selection, existing_rows: "refuse" } as const;
  const chosen = new Set(chooseTables(tables, request, choices).map(({ table }) => table));
  for (const table of tables)
    if (chosen.has(table) !== arrived.has(table)) choices[table.sqlName] = { chosen: arrived.has(table), revision };
  return choices;
}

export function revisionOf(choices: TableChoices): number {
  return Object.values(choices).reduce((newest, { revision }) => Math.max(newest, revision), 0);
}
