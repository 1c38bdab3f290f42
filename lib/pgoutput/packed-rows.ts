import type { Tuple } from "./tuple";

const STRIDE = 3;
const NO_BYTES = Buffer.alloc(0);

/** Rows that lie where they arrived, known by numbers alone: as objects, a batch of them would keep the garbage collector busy. */
export class PackedRows {
  length = 0;
  private readonly numbers: Int32Array;

  constructor(
    readonly buffers: readonly Buffer[],
    capacity: number,
  ) {
    this.numbers = new Int32Array(capacity * STRIDE);
  }

  static from(rows: Rows): PackedRows {
    if (rows instanceof PackedRows) return rows;
    const places = new Map<Buffer, number>();
    for (const { bytes } of rows) if (!places.has(bytes)) places.set(bytes, places.size);
    const packed = new PackedRows([...places.keys()], rows.length);
    for (const { bytes, start, end } of rows) packed.push(places.get(bytes) ?? 0, start, end);
    return packed;
  }

  /** `buffer` is a place in `buffers`. */
  push(buffer: number, start: number, end: number): void {
    const first = this.length++ * STRIDE;
    this.numbers[first] = buffer;
    this.numbers[first + 1] = start;
    this.numbers[first + 2] = end;
  }

  bufferAt(row: number): number {
    return this.numbers[row * STRIDE] ?? 0;
  }

  bytesAt(row: number): Buffer {
    return this.buffers[this.bufferAt(row)] ?? NO_BYTES;
  }

  startAt(row: number): number {
    return this.numbers[row * STRIDE + 1] ?? 0;
  }

  endAt(row: number): number {
    return this.numbers[row * STRIDE + 2] ?? 0;
  }
}

export type Rows = readonly Tuple[] | PackedRows;
