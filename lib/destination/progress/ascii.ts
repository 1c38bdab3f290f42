/**
 * Progress is stored in ASCII, since the destination's encoding may lack a character of a table's name or an error's
 * message, and failing to store those would stop every table. JSON's own escapes would fail whenever SQL reads a field.
 */

/** Every other character becomes a DEL and four hexadecimal digits. JSON stays JSON. */
export function toAscii(text: string): string {
  return text.replace(/[\x7f-\uffff]/g, (unit) => `\x7f${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function fromAscii(text: string): string {
  return text.replace(/\x7f([0-9a-f]{4})/g, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
}

/** A table that is loaded exists in the destination, so its name is stored as it is, for SQL to use. */
export function storedName(name: string, isLoaded: boolean): string {
  return isLoaded ? name : toAscii(name);
}

export function withTrueName<Row extends { schema: string; name: string; loaded: boolean }>(row: Row): Row {
  return row.loaded ? row : { ...row, schema: fromAscii(row.schema), name: fromAscii(row.name) };
}
