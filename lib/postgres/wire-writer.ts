/** Messages of the extended protocol. The driver's own writer copies each value several times, and these are megabytes. */
const CHUNK_BYTES = 4096;
/** A value of this size is sent from where it lies. */
const UNCOPIED_BYTES_MIN = 1024;
const NULL_LENGTH = -1;
const [TEXT_FORMAT, BINARY_FORMAT] = [0, 1];

export class WireWriter {
  private readonly parts: Buffer[] = [];
  private chunk = Buffer.allocUnsafe(CHUNK_BYTES);
  private start = 0;
  private filled = 0;

  /** Takes the place of any statement of that name. */
  parse(name: string, sql: string): void {
    if (name) this.header("C", 2 + name.length).text(`S${name}\0`);
    const names = `${name}\0${sql}\0`;
    this.header("P", Buffer.byteLength(names) + 2)
      .text(names)
      .int16(0);
  }

  /** A Buffer is bound in binary format. */
  execute(name: string, values: readonly (string | Buffer | null)[]): void {
    const lengths = values.map((value) => (value === null ? NULL_LENGTH : Buffer.byteLength(value)));
    const valueBytes = lengths.reduce((sum, length) => sum + 6 + Math.max(0, length), 0);
    this.header("B", name.length + 8 + valueBytes)
      .text(`\0${name}\0`)
      .int16(values.length);
    for (const value of values) this.int16(Buffer.isBuffer(value) ? BINARY_FORMAT : TEXT_FORMAT);
    this.int16(values.length);
    for (const [place, value] of values.entries()) {
      this.int32(lengths[place] ?? NULL_LENGTH);
      if (typeof value === "string") this.text(value);
      else if (value) this.bytes(value);
    }
    this.int16(0).header("E", 5).text("\0").int32(0);
  }

  copy(data: Buffer): void {
    this.header("d", data.length).bytes(data).header("c", 0);
  }

  /** Adds a Sync, and gives all that is to be sent. */
  end(): Buffer[] {
    this.header("S", 0).flush();
    return this.parts;
  }

  private header(type: string, bodyBytes: number): this {
    this.reserve(1)[this.filled++] = type.charCodeAt(0);
    return this.int32(4 + bodyBytes);
  }

  private int16(value: number): this {
    this.filled = this.reserve(2).writeUInt16BE(value, this.filled);
    return this;
  }

  private int32(value: number): this {
    this.filled = this.reserve(4).writeInt32BE(value, this.filled);
    return this;
  }

  private text(value: string): this {
    const written = this.reserve(Buffer.byteLength(value)).write(value, this.filled);
    this.filled += written;
    return this;
  }

  private bytes(value: Buffer): this {
    if (value.length < UNCOPIED_BYTES_MIN) {
      this.reserve(value.length).set(value, this.filled);
      this.filled += value.length;
    } else this.flush().parts.push(value);
    return this;
  }

  private reserve(bytes: number): Buffer {
    if (this.filled + bytes > this.chunk.length) {
      this.flush().chunk = Buffer.allocUnsafe(Math.max(CHUNK_BYTES, bytes));
      this.start = this.filled = 0;
    }
    return this.chunk;
  }

  private flush(): this {
    if (this.filled > this.start) this.parts.push(this.chunk.subarray(this.start, this.filled));
    this.start = this.filled;
    return this;
  }
}
