/** Writes row changes anew with other values, and nothing of the old ones. Their columns stay as they are. */
import type { RowChange } from "./messages";
import { nextColumn, NULL, TEXT, UNCHANGED, VALUE_HEADER_BYTES, type Tuple } from "./tuple";

/** `constant` is a whole column, with its marker. `map` gives ASCII, and is not asked about a NULL or an unchanged value. */
export type ColumnRewrite =
  null | { constant: Buffer } | { map: (bytes: Buffer, start: number, end: number) => string; charsMax: number };

const CHUNK_BYTES_MAX = 1024 * 1024;

export function encodeColumn(text: string | undefined): Buffer {
  if (text === undefined) return Buffer.of(NULL);
  const bytes = Buffer.concat([Buffer.alloc(VALUE_HEADER_BYTES, TEXT), Buffer.from(text)]);
  bytes.writeInt32BE(bytes.length - VALUE_HEADER_BYTES, 1);
  return bytes;
}

export class RowRewriter {
  private out = Buffer.alloc(0);
  private written = 0;
  /** The most by which a row can grow. */
  private readonly growthBytes: number;

  /** With one entry for each column of the changes' `Relation`. */
  constructor(private readonly columns: readonly ColumnRewrite[]) {
    this.growthBytes = columns.reduce(
      (sum, one) => sum + (one ? ("map" in one ? one.charsMax : one.constant.length) : 0),
      0,
    );
  }

  rewrite(change: RowChange): RowChange {
    const { kind, relation, commitLsn } = change;
    this.reserve(change.end - change.start + 2 * this.growthBytes);
    const start = this.written;
    const before = change.before && this.tuple(change.before, change.start);
    const after = change.after && this.tuple(change.after, change.before?.end ?? change.start);
    return { kind, relation, commitLsn, bytes: this.out, start, end: this.written, before, after };
  }

  private reserve(bytes: number): void {
    if (this.written + bytes <= this.out.length) return;
    this.out = Buffer.allocUnsafe(Math.max(bytes, Math.min(CHUNK_BYTES_MAX, 2 * this.out.length)));
    this.written = 0;
  }

  /** Also copies what lies between `from` and the row. */
  private tuple({ bytes, start: first }: Tuple, from: number): Tuple {
    const { out } = this;
    const start = this.written + first - from;
    let [kept, column, hasUnchanged] = [from, first, false];
    for (const rewrite of this.columns) {
      const end = nextColumn(bytes, column);
      if (rewrite && ("constant" in rewrite || bytes[column] === TEXT)) {
        this.copy(bytes, kept, column);
        kept = end;
        if ("constant" in rewrite) this.copy(rewrite.constant, 0, rewrite.constant.length);
        else this.put(rewrite.map(bytes, column + VALUE_HEADER_BYTES, end));
      } else hasUnchanged ||= bytes[column] === UNCHANGED;
      column = end;
    }
    this.copy(bytes, kept, column);
    return { bytes: out, start, end: this.written, hasUnchanged };
  }

  /** Most runs are so short that a call into the runtime would cost more than the loop. */
  private copy(bytes: Buffer, start: number, end: number): void {
    const { out } = this;
    if (end - start > 64) this.written += bytes.copy(out, this.written, start, end);
    else for (let at = start; at < end; at++) out[this.written++] = bytes[at] ?? 0;
  }

  private put(ascii: string): void {
    this.out[this.written] = TEXT;
    this.written = this.out.writeInt32BE(ascii.length, this.written + 1);
    this.written += this.out.write(ascii, this.written, "latin1");
  }
}
