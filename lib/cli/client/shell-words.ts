/** Between the text of a word and its spelling on bash's command line. Nothing is ever evaluated. No I/O. */

const QUOTED_PART = /'([^']*)('?)|"((?:\\.?|[^"\\])*)("?)|\\(.?)/gs;
/** Bash also splits words at these, for completion alone. */
const WORD_BREAK = /^[=:@]+$/;

type Quote = "" | "'" | '"';

/** Takes a word that may be unfinished, and tells which quote is still open at its end. */
export function unquote(word: string): { text: string; open: Quote } {
  let open: Quote = "";
  const text = word.replace(
    QUOTED_PART,
    (_, single?: string, singleEnd?: string, double?: string, doubleEnd?: string, escaped?: string) => {
      open = singleEnd === "" ? "'" : doubleEnd === "" ? '"' : "";
      return single ?? double?.replace(/\\(["\\$`]|$)/g, "$1") ?? escaped ?? "";
    },
  );
  return { text, open };
}

/** Spells `text` to follow an open quote, and closes that. */
export function quote(text: string, open: Quote): string {
  if (open === "'") return `${text.replaceAll("'", "'\\''")}'`;
  // A backslash before ! would stay in the word.
  if (open === '"') return `${text.replace(/["\\$`]/g, "\\$&").replaceAll("!", `"'!'"`)}"`;
  return text.replace(/[^\w.,/+%\P{ASCII}-]/gu, "\\$&");
}

/** Puts `--url`, `=`, `http`, `:` and `//host` together again. */
export function joinBrokenWords(pieces: string[]): string[] {
  const words: string[] = [];
  for (const [at, piece] of pieces.entries()) {
    const continues = WORD_BREAK.test(piece) || (piece !== "" && WORD_BREAK.test(pieces[at - 1] ?? ""));
    words.push(continues ? (words.pop() ?? "") + piece : piece);
  }
  return words;
}
