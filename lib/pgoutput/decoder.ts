import type { Lsn } from "../domain/lsn";
import {
  DecodeError,
  type Message,
  type Relation,
  type RelationColumn,
  type RowChange,
  type Truncation,
} from "./messages";
import { NULL, TEXT, UNCHANGED, VALUE_HEADER_BYTES, valueLength, type Tuple } from "./tuple";

export const TAG = {
  begin: 0x42,
  commit: 0x43,
  origin: 0x4f,
  relation: 0x52,
  type: 0x59,
  insert: 0x49,
  update: 0x55,
  delete: 0x44,
  truncate: 0x54,
} as const;

const NEW_ROW = 0x4e;
const OLD_KEY = 0x4b;
const OLD_ROW = 0x4f;
const IDENTITY_FULL = 0x66;

/** Decodes version 1 of pgoutput with text values, one whole message at a time. Damaged input is a DecodeError. */
export class Decoder {
  private readonly relations = new Map<number, Relation>();
  private commitLsn: Lsn | null = null;
  private bytes: Buffer = Buffer.alloc(0);
  /** Reads numbers several times faster than the buffer's own methods. */
  private view = new DataView(this.bytes.buffer, 0, 0);
  private offset = 0;
  private end = 0;

  decode(bytes: Buffer, start = 0, end = bytes.length): Message {
    if (bytes !== this.bytes) this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    this.bytes = bytes;
    this.offset = start;
    this.end = end;
    const message = this.message(start);
    if (this.offset !== end) throw new DecodeError(`${end - this.offset} bytes follow a ${message.kind} message`);
    return message;
  }

  private message(start: number): Message {
    const tag = this.byte();
    switch (tag) {
      case TAG.insert:
        return this.rowChange("insert", start);
      case TAG.update:
        return this.rowChange("update", start);
      case TAG.delete:
        return this.rowChange("delete", start);
      case TAG.begin: {
        const at = this.skip(20);
        this.commitLsn = this.view.getBigUint64(at);
        const commitMicros = this.view.getBigInt64(at + 8);
        return { kind: "begin", commitLsn: this.commitLsn, commitMicros, xid: this.view.getUint32(at + 16) };
      }
      case TAG.commit:
        this.transaction();
        this.commitLsn = null;
        return { kind: "commit", endLsn: this.view.getBigUint64(this.skip(25) + 9) };
      case TAG.relation:
        return this.relation(start);
      case TAG.truncate:
        return { kind: "truncations", truncations: this.truncations() };
      case TAG.origin:
      case TAG.type:
        this.offset = this.end;
        return { kind: "ignored" };
      default:
        throw new DecodeError(`unknown message type ${tag}`);
    }
  }

  private rowChange(kind: RowChange["kind"], start: number): RowChange {
    const commitLsn = this.transaction();
    const relation = this.knownRelation();
    let before: Tuple | null = null;
    let after: Tuple | null = null;
    let part = this.byte();
    if (kind !== "insert" && (part === OLD_KEY || part === OLD_ROW)) {
      before = this.tuple(relation);
      if (kind === "update") part = this.byte();
    }
    if (kind === "delete" ? !before : part !== NEW_ROW) throw new DecodeError(`${kind} without its row`);
    if (kind !== "delete") after = this.tuple(relation);
    return { kind, relation, commitLsn, bytes: this.bytes, start, end: this.end, before, after };
  }

  private tuple(relation: Relation): Tuple {
    const { bytes } = this;
    const count = this.view.getUint16(this.skip(2));
    if (count !== relation.columns.length)
      throw new DecodeError(`a row of ${count} columns for a table of ${relation.columns.length}`);
    const start = this.offset;
    let hasUnchanged = false;
    for (let index = 0; index < count; index++) {
      const column = this.skip(1);
      const marker = bytes[column];
      if (marker === TEXT) this.skip(VALUE_HEADER_BYTES - 1 + (valueLength(bytes, column) >>> 0));
      else if (marker === UNCHANGED) hasUnchanged = true;
      else if (marker !== NULL) throw new DecodeError(`unknown column marker ${String(marker)}`);
    }
    return { bytes, start, end: this.offset, hasUnchanged };
  }

  private relation(start: number): Relation {
    const oid = this.uint32();
    const message = this.bytes.subarray(start, this.end);
    const known = this.relations.get(oid);
    if (known?.message.equals(message)) {
      this.offset = this.end;
      return known;
    }
    const [schema, name, identity] = [this.string(), this.string(), this.byte()];
    const columns = Array.from({ length: this.view.getUint16(this.skip(2)) }, (): RelationColumn => ({
      isKey: (this.byte() & 1) === 1,
      name: this.string(),
      typeOid: this.uint32(),
      typeModifier: this.uint32() | 0,
    }));
    const identityFull = identity === IDENTITY_FULL;
    // A copy, since a relation outlives the network buffer that it came in.
    const relation: Relation = {
      kind: "relation",
      oid,
      schema,
      name,
      identityFull,
      columns,
      message: Buffer.from(message),
    };
    this.relations.set(oid, relation);
    return relation;
  }

  private truncations(): Truncation[] {
    const commitLsn = this.transaction();
    const count = this.uint32();
    // CASCADE and RESTART IDENTITY: every table that they reached is listed, so neither is needed.
    this.skip(1);
    const truncations: Truncation[] = [];
    while (truncations.length < count)
      truncations.push({ kind: "truncate", relation: this.knownRelation(), commitLsn });
    return truncations;
  }

  private transaction(): Lsn {
    if (this.commitLsn === null) throw new DecodeError("a message outside any transaction");
    return this.commitLsn;
  }

  private knownRelation(): Relation {
    const oid = this.uint32();
    const relation = this.relations.get(oid);
    if (!relation) throw new DecodeError(`a change to table ${oid}, which was never described`);
    return relation;
  }

  /** Steps over `length` bytes and gives the offset of the first. */
  private skip(length: number): number {
    const at = this.offset;
    if (at + length > this.end) throw new DecodeError("a message ends early");
    this.offset = at + length;
    return at;
  }

  private byte(): number {
    return this.bytes[this.skip(1)] ?? 0;
  }

  private uint32(): number {
    return this.view.getUint32(this.skip(4));
  }

  private string(): string {
    const terminator = this.bytes.indexOf(0, this.offset);
    if (terminator < 0) throw new DecodeError("a name does not end");
    return this.bytes.toString("utf8", this.skip(terminator + 1 - this.offset), terminator);
  }
}
