/**
 * Names and errors come from databases, where anybody who may create a table chooses them. So verbs build lines of
 * plain text and tones, and `renderLine`, the only way to a terminal, escapes all of the text before it adds colour.
 */
import { styleText } from "node:util";
import stringWidth from "string-width";
import type { Problem } from "../../domain/problem";

export type Tone = "green" | "yellow" | "red" | "cyan" | "dim" | "bold";
export type Span = string | { text: string; tone: Tone };
export type Line = string | Span[];

/** Control characters, and those that reorder or break a line. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;
const BAR_CELLS = 16;
const COLUMN_GAP = 2;

export function isPrintable(text: string): boolean {
  return text.search(UNPRINTABLE) < 0;
}

/** The escapes are also JSON's and YAML's. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** For JSON or YAML whose strings are in double quotes, where an escape keeps the value as it was. */
export function printableDocument(text: string): string {
  return text.split("\n").map(printable).join("\n");
}

export function renderLine(line: Line, hasColors: boolean): string {
  const render = (span: Span): string =>
    hasColors && typeof span !== "string"
      ? styleText(span.tone, printable(span.text), { validateStream: false })
      : printable(textOf(span));
  return [line].flat().map(render).join("").trimEnd();
}

export function toned(tone: Tone, text: string): Span {
  return { text, tone };
}

/** Aligns rows under their headings, and leaves out a column that is empty throughout. */
export function columns(headings: string[], rows: Span[][]): Line[] {
  const all = [headings.map((heading) => toned("dim", heading)), ...rows];
  const widthOf = (cell: Span = ""): number => stringWidth(printable(textOf(cell)));
  const cellWidths = all.map((row) => row.map(widthOf));
  const widths = headings.map((_, at) =>
    rows.some((row) => textOf(row[at] ?? "") !== "")
      ? cellWidths.reduce((widest, row) => Math.max(widest, row[at] ?? 0), 0)
      : null,
  );
  return all.map((row, rowAt) =>
    row.flatMap((cell, at) => {
      const width = widths[at];
      return width == null ? [] : [cell, " ".repeat(width - (cellWidths[rowAt]?.[at] ?? 0) + COLUMN_GAP)];
    }),
  );
}

/** An ISO time, to the second. */
export function shortTime(at: string): string {
  return at.replace(/\.\d+/, "");
}

export function progressBar(fraction: number): string {
  const filled = Math.floor(Math.min(1, fraction) * BAR_CELLS);
  return "█".repeat(filled) + "░".repeat(BAR_CELLS - filled);
}

/** Text of several lines is indented throughout, so that none of them passes for a line of ours. */
export function indented(text: string, tone?: Tone): Line[] {
  return text.split("\n").map((line) => ["  ", tone ? toned(tone, line) : line]);
}

export function problemLines(label: Span, { code, message, hint }: Problem): Line[] {
  const [first = "", ...rest] = `${message} (${code})`.split("\n");
  return [[label, " ", first], ...rest.flatMap((line) => indented(line)), ...(hint ? indented(hint, "dim") : [])];
}

function textOf(span: Span): string {
  return typeof span === "string" ? span : span.text;
}
