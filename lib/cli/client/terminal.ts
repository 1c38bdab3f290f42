import { createInterface } from "node:readline";
import stringWidth from "string-width";
import { EXIT, Failure, usageFailure } from "./failure";
import { printable, printableDocument, renderLine, type Line } from "./text";

const ROWS_UNKNOWN = 24;

/** Lines that are drawn again in place, until `end` removes them. */
export interface LiveView {
  /** `draw` is told how many lines fit. */
  show(draw: (rows: number) => Line[]): void;
  end(): void;
}

/** Results go to stdout, as text or as one JSON value. Notes, questions and errors go to stderr. */
export class Terminal {
  private input?: AsyncIterator<string>;

  constructor(readonly json: boolean) {}

  get isLive(): boolean {
    return !this.json && process.stdout.isTTY && process.env.TERM !== "dumb";
  }

  result(value: unknown, lines: Line[]): void {
    if (this.json) this.document(`${JSON.stringify(value, null, 2)}\n`);
    else this.print(lines);
  }

  /** What a person reads along the way, and a script that asked for JSON does not. */
  print(lines: Line[]): void {
    if (!this.json) write(process.stdout, lines);
  }

  document(text: string): void {
    process.stdout.write(printableDocument(text));
  }

  note(lines: Line[]): void {
    write(process.stderr, lines);
  }

  async live(): Promise<LiveView> {
    if (!this.isLive) return { show: () => undefined, end: () => undefined };
    const { createLogUpdate } = await import("log-update");
    const { stdout } = process;
    // A terminal that was never given a size reports 0.
    if (!stdout.columns) Object.assign(stdout, { columns: 80, rows: ROWS_UNKNOWN });
    const update = createLogUpdate(stdout);
    const heightOf = (lines: string[]): number =>
      lines.reduce((sum, line) => sum + Math.max(1, Math.ceil(stringWidth(line) / stdout.columns)), 0);
    return {
      show(draw): void {
        const rows = stdout.rows - 1;
        const lines = render(stdout, draw(rows)).slice(0, rows);
        // What scrolls off the top could not be erased.
        while (lines.length > 1 && heightOf(lines) > rows) lines.pop();
        update(lines.join("\n"));
      },
      end(): void {
        update.clear();
        update.done();
      },
    };
  }

  /** Returns only if the user agrees, or has agreed beforehand. */
  async confirm(consequence: string, agreed: boolean | undefined): Promise<void> {
    if (agreed) return;
    if (!process.stdin.isTTY)
      throw usageFailure(`${consequence} There is no terminal to ask on.`, "Add --yes to agree.");
    process.stderr.write(`${printable(consequence)} Go on? [y/N] `);
    if (/^y(es)?$/i.test((await readTypedLine({ hidden: false }))?.trim() ?? "")) return;
    throw new Failure(EXIT.refused, { code: "declined", message: "Nothing was changed.", hint: "" });
  }

  /** The next line of standard input. A terminal does not show it. */
  async readSecret(label: string): Promise<string | undefined> {
    if (process.stdin.isTTY) {
      const typed = readTypedLine({ hidden: true });
      process.stderr.write(`${label}: `);
      return typed.finally(() => process.stderr.write("\n"));
    }
    this.input ??= createInterface({ input: process.stdin, crlfDelay: Infinity })[Symbol.asyncIterator]();
    const next = await this.input.next();
    return next.done ? undefined : next.value;
  }
}

/** As a terminal, readline turns the echo off and writes its own to an output, of which it is given none. */
async function readTypedLine({ hidden }: { hidden: boolean }): Promise<string | undefined> {
  const reader = createInterface({ input: process.stdin, terminal: hidden });
  const next = await reader[Symbol.asyncIterator]().next();
  reader.close();
  return next.done ? undefined : next.value;
}

function render(stream: NodeJS.WriteStream, lines: Line[]): string[] {
  const hasColors = stream.isTTY && stream.hasColors();
  return lines.map((line) => renderLine(line, hasColors));
}

function write(stream: NodeJS.WriteStream, lines: Line[]): void {
  if (lines.length > 0) stream.write(`${render(stream, lines).join("\n")}\n`);
}
