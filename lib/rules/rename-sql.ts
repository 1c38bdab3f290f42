/**
 * Gives the objects in a piece of SQL their names in the destination. The server prints each with its schema, so they are
 * found by their tokens. A function's text is the user's, and is followed as far as it spells names out.
 */
import { destinationSchemaOf } from "../domain/source/rules";
import { identifierOf, tokenize, type Token } from "../domain/sql-text";
import { quoteIdentifier, quoteLiteral, sameName } from "../postgres/quote";
import { nameIn, type Naming } from "./naming";

const SEQUENCE_FUNCTIONS = ["nextval", "currval", "setval"];

/** Spelled as the server would print it, where it can be, since types are compared as text. */
function spell(name: string, naming: Naming): string {
  return /^[a-z_][a-z\d_]*$/.test(name) && !naming.keywords.has(name) ? name : quoteIdentifier(name);
}

function contentOf({ text }: Token): string {
  return text.slice(1, -1).replaceAll("''", "'");
}

/** The original follows each mapped schema, for the extensions that stay in it. */
function renamePath(words: readonly Token[], naming: Naming): void {
  for (let at = 0; at < words.length; at += 2) {
    const word = words[at];
    const schema = word?.kind === "string" ? contentOf(word) : identifierOf(word);
    if (!word || schema === undefined) return;
    const mapped = destinationSchemaOf(naming, schema);
    if (mapped !== schema) word.text = `${quoteIdentifier(mapped)}, ${word.text}`;
    if (words[at + 1]?.text !== ",") return;
  }
}

function renameQualified(first: Token, second: Token, naming: Naming): void {
  const schema = identifierOf(first);
  if (schema === undefined) return;
  const object = { schema, name: identifierOf(second) ?? second.text };
  const renamed = nameIn(naming, object);
  if (sameName(renamed, object)) return;
  first.text = spell(renamed.schema, naming);
  if (renamed.name !== object.name) second.text = spell(renamed.name, naming);
}

export function renameInSql(sql: string, naming: Naming): string {
  if (!/\.|search_path/.test(sql)) return sql;
  const tokens = tokenize(sql);
  const words = tokens.filter(({ kind }) => kind !== "space");
  for (const [at, word] of words.entries()) {
    const [next, afterNext] = [words[at + 1], words[at + 2]];
    const namesObject =
      (next?.text === "::" && identifierOf(afterNext)?.startsWith("reg")) ||
      SEQUENCE_FUNCTIONS.includes(identifierOf(words[at - 2]) ?? "");
    if (word.kind === "dollar_string") {
      const tag = word.text.slice(0, word.text.indexOf("$", 1) + 1);
      word.text = tag + renameInSql(word.text.slice(tag.length, -tag.length), naming) + tag;
    } else if (word.kind === "string" && word.text.startsWith("'") && namesObject)
      word.text = quoteLiteral(renameInSql(contentOf(word), naming));
    else if (next?.text === "." && afterNext && words[at - 1]?.text !== ".") renameQualified(word, afterNext, naming);
    else if (identifierOf(word) === "search_path" && /^(to|=)$/i.test(next?.text ?? ""))
      renamePath(words.slice(at + 2), naming);
  }
  return tokens.map(({ text }) => text).join("");
}
