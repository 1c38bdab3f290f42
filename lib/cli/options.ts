import { isIP } from "node:net";
import { homedir } from "node:os";
import path from "node:path";
import { InvalidArgumentError, Option, type Command } from "commander";
import { ProblemError } from "../domain/problem";
import { parseStoreUrl } from "../store/store-url";
import { hostNameOf } from "./allowed-hosts";
import type { WebSettings } from "./web-child";

export interface WebOptions {
  port: number;
  host: string;
  allowHost?: string[];
  dev?: boolean;
}

const PORT_MAX = 65_535;

/** The options that `serve` and `demo` share. */
export function addWebOptions(command: Command): Command {
  return command
    .addOption(
      new Option("--port <number>", "port to serve on").env("TIDEMARK_PORT").default(4000).argParser(parsePort),
    )
    .addOption(
      new Option("--host <address>", "address to listen on")
        .env("TIDEMARK_HOST")
        .default("127.0.0.1")
        .argParser(parseHost),
    )
    .addOption(
      new Option("--allow-host <names>", "more host names to answer under, separated by commas")
        .env("TIDEMARK_ALLOW_HOST")
        .argParser(parseHosts),
    )
    .addOption(new Option("--dev", "serve the pages from their source").hideHelp());
}

export function webSettings({ port, host, allowHost = [], dev = false }: WebOptions): WebSettings {
  return { port, host, allowedHosts: [host, ...allowHost], dev };
}

/** A shell leaves the tilde alone in `--data-dir=~/x`. */
export function parseDirectory(text: string): string {
  if (!text.trim()) throw new InvalidArgumentError("Name a directory.");
  return path.resolve(text.replace(/^~(?=\/|$)/, () => homedir()));
}

/** Not an argument parser, since commander repeats a refused argument, password and all. */
export function checkStoreUrl(text: string | undefined): string | undefined {
  const url = text?.trim();
  if (!url) return undefined;
  try {
    parseStoreUrl(url);
    return url;
  } catch (error) {
    if (!(error instanceof ProblemError)) throw error;
    throw new ProblemError({
      code: "bad_setting",
      message: `The store's address (--store-url or TIDEMARK_STORE_URL) cannot be used. ${error.message}`,
      hint: error.problem.hint,
    });
  }
}

export function parsePort(text: string): number {
  if (/^\d+$/.test(text.trim()) && Number(text) <= PORT_MAX) return Number(text);
  throw new InvalidArgumentError(`A port is a number up to ${PORT_MAX}.`);
}

export function parseHost(text: string): string {
  const name = hostNameOf(text);
  if (name === null) throw new InvalidArgumentError("Give a host name or an address.");
  if (!isIP(text.trim()) && /:\d+\/?$/.test(text.trim())) throw new InvalidArgumentError("Give the port with --port.");
  return name;
}

function parseHosts(text: string, earlier: string[] = []): string[] {
  const names = text.split(/[\s,]+/).filter(Boolean);
  return earlier.concat(
    names.map((typed) => {
      const name = hostNameOf(typed);
      if (name === null || name.includes("*")) throw new InvalidArgumentError(`"${typed}" is not one host's name.`);
      return name;
    }),
  );
}
