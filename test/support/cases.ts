import { readFileSync, readdirSync } from "node:fs";
import path from "node:path";

/** A script in test/cases. Its `@before` part runs before the source is created, and `@after` once it has caught up. */
export interface Case {
  name: string;
  before: string;
  after: string;
  /** From `@min-version`. */
  majorMin: number;
  /** From `@database`: options of the upstream's CREATE DATABASE. */
  database: string;
}

const FOLDER = path.join(import.meta.dirname, "../cases");

export const CASES: Case[] = readdirSync(FOLDER).map((file) => {
  const text = readFileSync(path.join(FOLDER, file), "utf8");
  const [beforeAt, afterAt] = [text.indexOf("\n-- @before\n"), text.indexOf("\n-- @after\n")];
  return {
    name: path.basename(file, ".sql"),
    before: text.slice(beforeAt, afterAt),
    after: text.slice(afterAt),
    majorMin: Number(/^-- @min-version (\d+)$/m.exec(text)?.[1] ?? 0),
    database: /^-- @database (.+)$/m.exec(text)?.[1] ?? "",
  };
});
