/** Builds pgoutput messages as the protocol's documentation lays them out. */
import { NULL, TEXT, UNCHANGED, nextColumn, type Tuple } from "../../lib/pgoutput/tuple";

export const unchanged = Symbol("unchanged");
export type Value = string | null | typeof unchanged;

const int = (value: number | bigint, bytes: number) =>
  Buffer.from(
    BigInt.asUintN(bytes * 8, BigInt(value))
      .toString(16)
      .padStart(bytes * 2, "0"),
    "hex",
  );
const text = (value: string) => Buffer.from(value);
const join = (...parts: (Buffer | Buffer[])[]) => Buffer.concat(parts.flat());

function tuple(values: Value[]) {
  const column = (value: Value) =>
    typeof value === "string"
      ? join(text("t"), int(Buffer.byteLength(value), 4), text(value))
      : text(value === null ? "n" : "u");
  return join(int(values.length, 2), values.map(column));
}

export const message = {
  begin: (commitLsn: bigint, xid = 7) => join(text("B"), int(commitLsn, 8), int(1000, 8), int(xid, 4)),
  commit: (commitLsn: bigint, endLsn: bigint) =>
    join(text("C"), int(0, 1), int(commitLsn, 8), int(endLsn, 8), int(1000, 8)),
  /** Under the default identity the first column is the key. */
  relation: (oid: number, columns: string[], identity = "d") =>
    join(
      [text("R"), int(oid, 4), text(`public\0t\0${identity}`), int(columns.length, 2)],
      columns.map((name, place) =>
        join(int(Number(place === 0 || identity === "f"), 1), text(`${name}\0`), int(25, 4), int(-1, 4)),
      ),
    ),
  insert: (oid: number, row: Value[]) => join(text("I"), int(oid, 4), text("N"), tuple(row)),
  update: (oid: number, old: Value[] | null, row: Value[]) =>
    join(text("U"), int(oid, 4), old ? [text("K"), tuple(old)] : [], text("N"), tuple(row)),
  delete: (oid: number, old: Value[]) => join(text("D"), int(oid, 4), text("K"), tuple(old)),
  truncate: (oids: number[]) =>
    join(
      text("T"),
      int(oids.length, 4),
      int(0, 1),
      oids.map((oid) => int(oid, 4)),
    ),
};

export function valuesOf({ bytes, start, end }: Tuple): Value[] {
  const values: Value[] = [];
  for (let column = start; column < end; column = nextColumn(bytes, column)) {
    const read = {
      [TEXT]: () => bytes.toString("utf8", column + 5, nextColumn(bytes, column)),
      [NULL]: () => null,
      [UNCHANGED]: () => unchanged,
    };
    values.push(read[bytes[column] as keyof typeof read]() as Value);
  }
  return values;
}
