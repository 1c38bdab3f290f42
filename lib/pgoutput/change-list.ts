import type { Lsn } from "../domain/lsn";
import type { Change, Relation } from "./messages";
import { PackedRows } from "./packed-rows";
import type { Tuple } from "./tuple";

const KINDS = ["insert", "update", "delete", "truncate"] as const;
const NO_BYTES = Buffer.alloc(0);

// The places of a change's numbers. A row takes two: its start and its end.
const KIND = 0;
const BUFFER = 1;
const RELATION = 2;
const COMMIT = 3;
const START = 4;
const END = 5;
const BEFORE = 6;
const AFTER = 8;
const STRIDE = 10;

/** Neighbouring changes mostly share these, so one is added only where it differs from the last. */
function placeIn<Item>(items: Item[], item: Item): number {
  if (items.length === 0 || items[items.length - 1] !== item) items.push(item);
  return items.length - 1;
}

/**
 * One table's changes while they wait in a batch. They are kept as numbers and become objects again only while they
 * are read: moving millions of waiting objects costs the garbage collector more than decoding them does.
 */
export class ChangeList implements Iterable<Change> {
  length = 0;
  /** Of their messages. */
  bytes = 0;
  private numbers = new Int32Array(STRIDE);
  private readonly buffers: Buffer[] = [];
  private readonly relations: Relation[] = [];
  private readonly commitLsns: Lsn[] = [];

  get lastCommitLsn(): Lsn {
    return this.commitLsns.at(-1) ?? 0n;
  }

  /** Its rows must lie in its own message, as the decoder gives them. */
  push(change: Change): void {
    const first = this.length++ * STRIDE;
    if (first === this.numbers.length) {
      const full = this.numbers;
      (this.numbers = new Int32Array(first * 2)).set(full);
    }
    const { numbers } = this;
    numbers[first + KIND] = KINDS.indexOf(change.kind);
    numbers[first + BUFFER] = placeIn(this.buffers, change.kind === "truncate" ? NO_BYTES : change.bytes);
    numbers[first + RELATION] = placeIn(this.relations, change.relation);
    numbers[first + COMMIT] = placeIn(this.commitLsns, change.commitLsn);
    if (change.kind === "truncate") return;
    numbers[first + START] = change.start;
    numbers[first + END] = change.end;
    this.putTuple(first + BEFORE, change.before);
    this.putTuple(first + AFTER, change.after);
    this.bytes += change.end - change.start;
  }

  /** Removes and gives the changes of the last transaction. */
  splitOffLast(): ChangeList {
    const last = this.commitLsns.length - 1;
    let kept = this.length;
    while (kept > 0 && this.number((kept - 1) * STRIDE + COMMIT) === last) kept--;
    const tail = new ChangeList();
    for (let index = kept; index < this.length; index++) tail.push(this.at(index));
    this.commitLsns.pop();
    this.length = kept;
    this.bytes -= tail.bytes;
    return tail;
  }

  /** The new rows, if every change is of this kind, has all its values and keeps its key. */
  plainRows(kind: "insert" | "update"): PackedRows | null {
    const wanted = KINDS.indexOf(kind);
    if (this.number(KIND) !== wanted) return null;
    const rows = new PackedRows(this.buffers, this.length);
    for (let first = 0; first < this.length * STRIDE; first += STRIDE) {
      const end = this.number(first + AFTER + 1);
      if (this.number(first + KIND) !== wanted || end <= 0 || this.number(first + BEFORE + 1) !== 0) return null;
      rows.push(this.number(first + BUFFER), this.number(first + AFTER), end);
    }
    return rows;
  }

  /** The first change under each of the shapes that the table had. */
  firstOfEachShape(): Change[] {
    const firsts: Change[] = [];
    for (let index = 0; index < this.length && firsts.length < this.relations.length; index++)
      if (this.number(index * STRIDE + RELATION) === firsts.length) firsts.push(this.at(index));
    return firsts;
  }

  [Symbol.iterator](): Iterator<Change, undefined> {
    let index = 0;
    return { next: () => (index < this.length ? { done: false, value: this.at(index++) } : { done: true }) };
  }

  private number(place: number): number {
    return this.numbers[place] ?? 0;
  }

  private at(index: number): Change {
    const first = index * STRIDE;
    const kind = KINDS[this.number(first + KIND)];
    const bytes = this.buffers[this.number(first + BUFFER)];
    const relation = this.relations[this.number(first + RELATION)];
    const commitLsn = this.commitLsns[this.number(first + COMMIT)];
    if (!kind || !bytes || !relation || commitLsn === undefined) throw new RangeError(`no change ${index}`);
    if (kind === "truncate") return { kind, relation, commitLsn };
    return {
      kind,
      relation,
      commitLsn,
      bytes,
      start: this.number(first + START),
      end: this.number(first + END),
      before: this.tupleAt(first + BEFORE, bytes),
      after: this.tupleAt(first + AFTER, bytes),
    };
  }

  /** The end is 0 for no row, and negative for one with unchanged values. A row's message begins before it does. */
  private putTuple(place: number, row: Tuple | null): void {
    this.numbers[place] = row?.start ?? 0;
    this.numbers[place + 1] = row === null ? 0 : row.hasUnchanged ? -row.end : row.end;
  }

  private tupleAt(place: number, bytes: Buffer): Tuple | null {
    const end = this.number(place + 1);
    return end === 0 ? null : { bytes, start: this.number(place), end: Math.abs(end), hasUnchanged: end < 0 };
  }
}
