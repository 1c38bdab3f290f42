/**
 * A copy masks in its SELECT, and the stream in the worker. Both take the first 128 bits of a SHA-256 of the source's key
 * and then the value, as UTF-8 or as bytes. Cut short like that, a digest cannot be extended to that of a longer value.
 */
import { hash } from "node:crypto";
import type { Connection } from "../postgres/connection";
import { quoteIdentifier, quoteLiteral } from "../postgres/quote";
import { isHash, isMask, treatmentOf, type HashForm, type Restriction } from "./restriction";

const DIGITS = 32;
const EMAIL_DOMAIN = "@example.invalid";
const KEY_SETTING = "tidemark.mask_key";
const SCRATCH_BYTES = 4096;
const SPACE = 0x20;

export const HASH_CHARS = { hash: DIGITS, email: DIGITS + EMAIL_DOMAIN.length };

type HashMask = { kind: keyof typeof HASH_CHARS; form: HashForm };

/** Tells keys apart, and gives none away. */
export function keyIdOf(maskKey: string): string {
  return hash("sha256", `id of ${maskKey}`).slice(0, 16);
}

/** Until the transaction ends. The key is bound, so that no statement that the server shows or logs has it. */
export async function lendMaskKey(
  reader: Connection,
  restriction: Restriction | undefined,
  maskKey: string,
): Promise<void> {
  if (restriction?.columns?.some(({ treatment }) => isHash(treatment)))
    await reader.execute("SELECT pg_catalog.set_config($1, $2, true)", [KEY_SETTING, maskKey]);
}

function hashSql(column: string, { kind, form }: HashMask): string {
  const key = `(SELECT pg_catalog.decode(pg_catalog.current_setting('${KEY_SETTING}'), 'hex'))`;
  const bytes = form === "bytea" ? `${column}::bytea` : `pg_catalog.convert_to(${column}::text, 'UTF8'::name)`;
  const digest = `pg_catalog.substr(pg_catalog.sha256(${key} || ${bytes}), 1, ${DIGITS / 2})`;
  if (form === "bytea") return digest;
  const digits = `pg_catalog.encode(${digest}, 'hex')`;
  return kind === "email" && form !== "uuid" ? `(${digits} || '${EMAIL_DOMAIN}'::text)` : digits;
}

/** What arrives of an upstream column. It needs `lendMaskKey`. */
export function maskedSql(restriction: Restriction | undefined, name: string): string {
  const [column, treatment] = [quoteIdentifier(name), treatmentOf(restriction, name)];
  if (treatment.kind === "omit") throw new RangeError(`column ${name} is not to be read`);
  if (!isMask(treatment)) return column;
  if (isHash(treatment)) return `${hashSql(column, treatment)}::${treatment.type}`;
  return `${treatment.kind === "null" ? "NULL" : quoteLiteral(treatment.text)}::${treatment.type}`;
}

/** Takes a value as the server prints it, in UTF-8, and gives its mask as ASCII. */
export type Hasher = (bytes: Buffer, start: number, end: number) => string;

export function hasherFor({ kind, form }: HashMask, maskKey: string): Hasher {
  const key = Buffer.from(maskKey, "hex");
  const scratch = Buffer.concat([key], SCRATCH_BYTES);
  const digitsOf: Hasher = (bytes, start, end) => {
    const length = key.length + end - start;
    const input = length <= SCRATCH_BYTES ? scratch.subarray(0, length) : Buffer.concat([key], length);
    bytes.copy(input, key.length, start, end);
    return hash("sha256", input).slice(0, DIGITS);
  };
  if (form === "bytea")
    return (bytes, start, end) => {
      const value = Buffer.from(bytes.toString("latin1", start + "\\x".length, end), "hex");
      return `\\x${digitsOf(value, 0, value.length)}`;
    };
  if (form === "uuid")
    return (bytes, start, end) => digitsOf(bytes, start, end).replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  const suffix = kind === "email" ? EMAIL_DOMAIN : "";
  return (bytes, start, end) => {
    let last = end;
    while (form === "padded" && last > start && bytes[last - 1] === SPACE) last--;
    return digitsOf(bytes, start, last) + suffix;
  };
}
