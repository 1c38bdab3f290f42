/** Turns the forms that a connection string comes in into named parameters. No message quotes the text: it holds a password. */
import { parseArgs } from "node:util";
import { DefiniteError } from "../domain/problem";

export type Parameters = Map<string, string>;

const EXAMPLE =
  "Write it as postgresql://role:password@host:5432/database, or as host=... dbname=... user=... password=...";
const ENCODE = "Percent-encode it: @ as %40, / as %2F, ? as %3F, & as %26 and % as %25.";

/** Either overrides both. */
const PASSWORD_FORMS = ["password", "password_file"];

const SCHEME = /^(jdbc:)?postgres(?:ql)?(?:\+\w+)?:\/\//i;
const COMMAND = /^(?:PG[A-Z]+=(?:'[^']*'|"[^"]*"|[^\s'"]*)\s+)*psql\s/;
const VARIABLE = /^(?:export\s+)?[A-Z][A-Z0-9_]*\s*=\s*(?=["']|(?:jdbc:)?postgres(?:ql)?[:+]|[a-z]+=)/;
/** The comments above a line of a .env file, or a shell's prompt. */
const PREAMBLE = /^(?:#.*[\r\n]\s*)*(?:\$ +)?/;
const SECOND_VARIABLE = /\n(?:export )?[A-Z][A-Z0-9_]*=["']?(?:jdbc:)?postgres/;
const SHELL_WORD = /(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\])+/gs;
const SHELL_QUOTING = /'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)/gs;

export function invalidString(message: string, hint = EXAMPLE): DefiniteError {
  return new DefiniteError({ code: "invalid_connection_string", message: `The connection string ${message}.`, hint });
}

/** `isKnown` tells a query from a password that only looks like one. */
export function readParameters(input: string, isKnown: (name: string) => boolean): Parameters {
  const parameters = fromAnyForm(input, isKnown);
  // Separate fields arrive as keywords, of which `url` is a whole string that the others override.
  const url = parameters.get("url");
  parameters.delete("url");
  if (url === undefined) return parameters;
  const whole = fromAnyForm(url, isKnown);
  if (PASSWORD_FORMS.some((name) => parameters.has(name))) for (const name of PASSWORD_FORMS) whole.delete(name);
  return new Map([...whole, ...parameters]);
}

function fromAnyForm(input: string, isKnown: (name: string) => boolean): Parameters {
  const text = input.trim().replace(PREAMBLE, "");
  if (SECOND_VARIABLE.test(text) && VARIABLE.test(text))
    throw invalidString("sets several variables", "Paste only the line with the server's direct address.");
  if (COMMAND.test(text)) return fromCommand(text, isKnown);
  const value = text.replace(VARIABLE, "");
  const bare = /^(["'`])(.*)\1;?$/s.exec(value)?.[2]?.trim() ?? value;
  if (SCHEME.test(bare)) return fromUrl(bare, isKnown);
  if (/^[\w+:.-]+:\/\//.test(bare)) throw invalidString("is a URL that does not start with postgresql://");
  return fromKeywords(bare);
}

function fromKeywords(text: string): Parameters {
  if (/^(?:Host|Server)=[^;]*;/.test(text)) throw invalidString("is in the form of .NET, with semicolons");
  const parameters: Parameters = new Map();
  const pair = /([^\s=]+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|(?!')((?:\\.|[^\s\\])*))\s*/sy;
  while (pair.lastIndex < text.length) {
    const [, name, quoted, plain = ""] = pair.exec(text) ?? [];
    if (name === undefined)
      throw invalidString(
        "is neither a URL nor a list of name=value",
        `${EXAMPLE} In the second form, put a value with spaces in single quotes.`,
      );
    parameters.set(name, (quoted ?? plain).replace(/\\(.)/gs, "$1"));
  }
  return parameters;
}

/** Text that is not valid percent-encoding can only have been meant as it stands. */
function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function splitAt(text: string, index: number): [before: string, after: string] {
  return index < 0 ? [text, ""] : [text.slice(0, index), text.slice(index + 1)];
}

/** A question mark may be part of the password, if an @ follows it and no parameter that we know does. */
function queryStart(text: string, isKnown: (name: string) => boolean): number {
  const lastAt = text.lastIndexOf("@");
  const known = [...text.matchAll(/[?&](\w+)=/g)].find(([, name = ""]) => isKnown(name));
  const start = known && known.index < lastAt ? text.lastIndexOf("?", known.index) : -1;
  return start >= 0 ? start : text.indexOf("?", lastAt);
}

function fromUrl(url: string, isKnown: (name: string) => boolean): Parameters {
  const rest = url.replace(SCHEME, "");
  const [address, query] = splitAt(rest, queryStart(rest, isKnown));
  const at = address.lastIndexOf("@");
  const [login, location] = at < 0 ? ["", address] : splitAt(address, at);
  if (login.includes("/") && !location.includes("/"))
    throw invalidString("has an @ that may belong to the password or to the database's name", ENCODE);

  const [user, password] = splitAt(login, login.indexOf(":"));
  const [hostList, dbname] = splitAt(location, location.indexOf("/"));
  const hosts = hostList.split(",").map((host) => {
    const [, bracketed, plain, port = ""] = /^(?:\[([^\]]+)\]|([^:[\]]*))(?::([^:]*))?$/.exec(host) ?? [];
    const name = bracketed ?? plain;
    if (name === undefined) throw invalidString("has a malformed host", "Put an IPv6 address in brackets: [::1]:5432.");
    return { name, port };
  });
  const parts = {
    user,
    password,
    dbname,
    host: hosts.map(({ name }) => name).join(),
    port: hosts.map(({ port }) => port).join(),
  };
  const parameters = new Map(Object.entries(parts).map(([name, value]) => [name, decode(value)]));

  const isJdbc = /^jdbc:/i.test(url);
  for (const pair of query.split("&").filter(Boolean)) {
    if (!pair.includes("="))
      throw invalidString("has a parameter with no value", `If it is part of a password: ${ENCODE}`);
    const [name, value] = splitAt(pair, pair.indexOf("="));
    parameters.set(decode(name), decode(isJdbc ? value.replaceAll("+", " ") : value));
  }
  return parameters;
}

const PSQL_OPTIONS = {
  host: { type: "string", short: "h" },
  port: { type: "string", short: "p" },
  username: { type: "string", short: "U" },
  dbname: { type: "string", short: "d" },
  set: { type: "string", short: "v" },
  password: { type: "boolean", short: "W" },
  "no-password": { type: "boolean", short: "w" },
} as const;

function parsePsqlArguments(
  args: string[],
): ReturnType<typeof parseArgs<{ options: typeof PSQL_OPTIONS; allowPositionals: true }>> {
  try {
    return parseArgs({ args, options: PSQL_OPTIONS, allowPositionals: true });
  } catch {
    throw invalidString("is a psql command with an option other than -h, -p, -U and -d");
  }
}

/** Such as `psql 'postgresql://...'` or `PGPASSWORD=... psql -h host -U role database`. */
function fromCommand(command: string, isKnown: (name: string) => boolean): Parameters {
  const words = (command.replace(/\\\r?\n/g, " ").match(SHELL_WORD) ?? []).map((word) =>
    word.replace(
      SHELL_QUOTING,
      (_, single?: string, double?: string, escaped?: string) =>
        single ?? double?.replace(/\\(["\\$`])/g, "$1") ?? escaped ?? "",
    ),
  );
  const program = words.indexOf("psql");
  const variables = words.slice(0, program).map((word): [string, string] => {
    const [name, value] = splitAt(word, word.indexOf("="));
    return [name === "PGDATABASE" ? "dbname" : name.slice("PG".length).toLowerCase(), value];
  });
  const { values, positionals } = parsePsqlArguments(words.slice(program + 1));
  const dbname = values.dbname ?? positionals.shift() ?? "";
  const user = values.username ?? positionals.shift();
  const inner =
    SCHEME.test(dbname) || dbname.includes("=") ? fromAnyForm(dbname, isKnown) : new Map([["dbname", dbname]]);
  // To psql that is only a variable, but the consoles that write it mean the parameter.
  const sslmode = /^sslmode=(.*)$/.exec(values.set ?? "")?.[1];
  const given = [...Object.entries({ host: values.host, port: values.port, user, sslmode }), ...inner];
  return new Map([...variables, ...given.filter((entry): entry is [string, string] => Boolean(entry[1]))]);
}
