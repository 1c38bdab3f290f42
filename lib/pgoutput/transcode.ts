/**
 * Converts messages with the upstream's own table of characters, the one by which a copy is converted. A library's decoder
 * would not agree with it: those follow WHATWG, which reads most bytes that PostgreSQL refuses in a Windows encoding as
 * control characters. The stream would then carry a value that no copy or verification can read.
 */
import { TAG } from "./decoder";
import { TEXT } from "./tuple";

/** The UTF-8 of the bytes from 128 to 255 in a single-byte encoding. Empty for a byte that stands for no character. */
export type UpperHalf = readonly Buffer[];

const ASCII_END = 0x80;
const UTF8_BYTES_MAX = 3;
/** The message's letter and the table's OID. */
const HEAD_BYTES = 5;
/** A column's type and its modifier. */
const TYPE_BYTES = 8;

class Transcription {
  private readonly out: Buffer;
  private read = 0;
  private written = 0;

  constructor(
    private readonly message: Buffer,
    private readonly upperHalf: UpperHalf,
  ) {
    this.out = Buffer.allocUnsafe(message.length * UTF8_BYTES_MAX);
    this.copy(HEAD_BYTES);
  }

  rowChange(): Buffer {
    while (this.read < this.message.length) {
      // Whether the row is old or new.
      this.copy(1);
      for (let columns = this.count(); columns > 0; columns--) this.value();
    }
    return this.out.subarray(0, this.written);
  }

  relation(): Buffer {
    this.name();
    this.name();
    this.copy(1);
    for (let columns = this.count(); columns > 0; columns--) {
      this.copy(1);
      this.name();
      this.copy(TYPE_BYTES);
    }
    return this.out.subarray(0, this.written);
  }

  private count(): number {
    return this.message.readUInt16BE(this.copy(2));
  }

  private name(): void {
    this.convert(this.message.indexOf(0, this.read) + 1 - this.read);
  }

  private value(): void {
    if (this.message[this.copy(1)] !== TEXT) return;
    const lengthAt = this.written;
    this.convert(this.message.readUInt32BE(this.copy(4)));
    this.out.writeUInt32BE(this.written - lengthAt - 4, lengthAt);
  }

  /** Gives where the bytes lie in the message. */
  private copy(length: number): number {
    for (let left = length; left > 0; left--) this.out[this.written++] = this.message.readUInt8(this.read++);
    return this.read - length;
  }

  private convert(length: number): void {
    for (const end = this.read + length; this.read < end;) {
      const byte = this.message.readUInt8(this.read++);
      if (byte < ASCII_END) {
        this.out[this.written++] = byte;
        continue;
      }
      const character = this.upperHalf[byte - ASCII_END];
      // After a whole character, no byte above ASCII is UTF-8 when it comes twice.
      for (const part of character?.length ? character : [byte, byte]) this.out[this.written++] = part;
    }
  }
}

/**
 * Turns a message's names and values into UTF-8. A byte that stands for no character becomes invalid UTF-8, which the
 * destination refuses by naming that byte: so it holds its own table, like any other value that does not fit.
 */
export function transcode(message: Buffer, upperHalf: UpperHalf): Buffer {
  switch (message[0]) {
    case TAG.insert:
    case TAG.update:
    case TAG.delete:
      return new Transcription(message, upperHalf).rowChange();
    case TAG.relation:
      return new Transcription(message, upperHalf).relation();
    default:
      return message;
  }
}
