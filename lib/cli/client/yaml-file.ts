/** Reads YAML, and tells on which line each value stands. No message quotes the file, which may hold a password. */
import { createReadStream } from "node:fs";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import {
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseAllDocuments,
  visit,
  Scalar,
  type Document,
  type ErrorCode,
} from "yaml";
import { MIB } from "../../domain/limits";
import { messageOf } from "../../domain/problem";
import { EXIT, Failure } from "./failure";

export const FILE_BYTES_MAX = 8 * MIB;
/** Every source may merge several blocks of defaults, but aliases of aliases cannot fill the memory. */
const ALIASES_MAX = 10_000;
const JSON_WORD = /^(true|false|-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?)$/;

export type Path = readonly PropertyKey[];

export interface Fault {
  line: number;
  cause: string;
  remedy: string;
}

export interface YamlFile {
  /** Every scalar is text, null or, left blank, undefined, so that a name such as `007` or `1.10` stays as it was typed. */
  value: unknown;
  lineOf(path: Path): number;
  /** The value there, in which what JSON reads as a number or a boolean is one, unless it is quoted. */
  typedAt(path: Path): unknown;
}

const QUOTE = `Put a value with punctuation in single quotes, as in '"Sales"."Order Lines"'.`;
const INDENT = "Write each field on its own line as name: value, and start the fields of one source in one column.";

const SYNTAX: Partial<Record<ErrorCode, [cause: string, remedy: string]>> = {
  TAB_AS_INDENT: ["The line is indented with a tab.", "Indent with spaces: YAML allows nothing else."],
  DUPLICATE_KEY: ["This field is given twice.", 'Remove one. If another source starts here, put "- " before it.'],
  BAD_INDENT: ["The indentation is wrong, or a bracket is not closed.", INDENT],
  BLOCK_AS_IMPLICIT_KEY: ['A value holds ": ", or the next line is indented too far.', `${INDENT} ${QUOTE}`],
  MULTILINE_IMPLICIT_KEY: ['A field has no ": " after its name.', INDENT],
  MISSING_CHAR: ["A quote, colon, comma, bracket or dash is missing.", `${INDENT} Close each quote and bracket.`],
  BAD_DQ_ESCAPE: ["A backslash in double quotes starts no escape.", "Use single quotes."],
};

/** What saving or pasting leaves in a file, and the parser would misread or call something else. */
const STRAY_TEXT: [pattern: RegExp, cause: string, remedy: string][] = [
  [
    /^[ -]*(\w+: *)?[^\S\n\t ][^\S\n]*[^\s#]/m,
    "The line has a no-break or other special space.",
    "Type plain spaces there.",
  ],
  [/^```/m, "This is the fence of a Markdown code block.", "Remove the lines of backticks."],
];

/** `-` is standard input. */
export async function readBounded(file: string): Promise<Uint8Array> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of (file === "-" ? process.stdin : createReadStream(file)) as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > FILE_BYTES_MAX) break;
    }
  } catch (error) {
    throw fileFailure(`Cannot read ${file}: ${messageOf(error)}.`, "Name a YAML file, or - for standard input.");
  }
  if (bytes <= FILE_BYTES_MAX) return Buffer.concat(chunks);
  throw fileFailure(
    `${file} is larger than ${FILE_BYTES_MAX / MIB} MiB.`,
    "Choose tables by schema, or split the sources over several files.",
  );
}

export function faultsFailure(file: string, faults: Fault[]): Failure {
  const shown = faults.toSorted((a, b) => a.line - b.line).slice(0, 10);
  const lines = shown.map(({ line, cause }) => `${file}, line ${line}: ${cause}`);
  if (faults.length > shown.length) lines.push(`And ${faults.length - shown.length} more.`);
  return fileFailure(lines.join("\n"), [...new Set(shown.map(({ remedy }) => remedy))].join("\n"));
}

export function parseYaml(file: string, bytes: Uint8Array): YamlFile {
  const text = legacyHookDecode(bytes).replace(/\r\n?/g, "\n");
  const lineCounter = new LineCounter();
  const fail = (offset: number, cause: string, remedy: string): Failure =>
    faultsFailure(file, [{ line: text.slice(0, offset).split("\n").length, cause, remedy }]);

  for (const [pattern, cause, remedy] of STRAY_TEXT) {
    const offset = text.search(pattern);
    if (offset >= 0) throw fail(offset, cause, remedy);
  }

  const documents = parseAllDocuments(text, {
    schema: "failsafe",
    customTags: ["null"],
    merge: true,
    prettyErrors: false,
    lineCounter,
  });
  // The first error sets the parser astray, so those after it would mislead.
  const [error] = documents.flatMap(({ errors, warnings }) => [...errors, ...warnings]);
  if (error) throw fail(error.pos[0], ...(SYNTAX[error.code] ?? ["This is not valid YAML.", `${INDENT} ${QUOTE}`]));
  const [document, second] = documents.filter(({ contents }) => !(isScalar(contents) && contents.value === null));
  if (second)
    throw fail(
      second.range[0],
      "A second YAML document starts here.",
      'Put all sources in one list, with no "---" between them.',
    );
  if (!document) return { value: null, lineOf: () => 1, typedAt: () => undefined };

  const anchors = new Set<string | undefined>();
  visit(document, {
    Node(_, node, above) {
      const offset = node.range?.[0] ?? 0;
      if (isAlias(node) && !anchors.has(node.source))
        throw fail(offset, "A value starts with *, but names no anchor above it.", QUOTE);
      if (isAlias(node) && above.some((outer) => isNode(outer) && outer.anchor === node.source))
        throw fail(offset, "An alias stands within its own anchor.", "Write the values out.");
      anchors.add(node.anchor);
      if (isScalar(node) && node.value === null && node.source === "") node.value = undefined;
      if (isScalar(node) && /[\0\uFFFD]/.test(String(node.value)))
        throw fail(offset, "A value has a character that is not in UTF-8.", "Save the file as UTF-8.");
    },
  });
  try {
    const value: unknown = document.toJS({ maxAliasCount: ALIASES_MAX });
    let typed: unknown;
    return {
      value,
      lineOf: (path) => lineCounter.linePos(offsetOf(document, path)).line,
      typedAt: (path) => path.reduce(partOf, (typed ??= typedValueOf(document))),
    };
  } catch {
    throw fail(
      Math.max(0, text.indexOf("*")),
      "The aliases expand too far, or << merges what is no mapping.",
      "Write the values out.",
    );
  }
}

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function partOf(value: unknown, step: PropertyKey): unknown {
  if (Array.isArray(value)) return value[Number(step)];
  return isMapping(value) ? value[String(step)] : undefined;
}

/** A number with more digits than JavaScript can hold stays text. */
function typedValueOf(document: Document): unknown {
  visit(document, {
    Scalar(key, node) {
      const { value: text, type, tag } = node;
      if (key === "key" || type !== Scalar.PLAIN || tag || typeof text !== "string" || !JSON_WORD.test(text)) return;
      const value: unknown = JSON.parse(text);
      if (JSON.stringify(value) === text || /^[-.\d]{1,15}$/.test(text)) node.value = value;
    },
  });
  return document.toJS({ maxAliasCount: ALIASES_MAX });
}

/** Of the value's key or, where the file lacks that, of the nearest thing around it. */
function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined;
    const start: unknown = isSeq(node) ? node.items[Number(step)] : pair?.key;
    if (!isNode(start)) break;
    offset = start.range?.[0] ?? offset;
    node = pair ? pair.value : start;
  }
  return offset;
}

function fileFailure(message: string, hint: string): Failure {
  return new Failure(EXIT.usage, { code: "invalid_file", message, hint });
}
