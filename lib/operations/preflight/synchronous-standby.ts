import { quoteIdentifier } from "../../postgres/quote";

const NAME = /"(?:[^"]|"")*"|[^\s,]+/g;

/**
 * `synchronous_standby_names` with the `connected` standbys in place of `*`, or null if it has no `*`. Nothing else can
 * match a worker, whose `application_name` holds a random id.
 */
export function withoutWildcard(setting: string, connected: readonly string[]): string | null {
  const [, method, list = setting] = /^\s*((?:first\s+|any\s+)?\d+)\s*\((.*)\)\s*$/is.exec(setting) ?? [];
  const listed: string[] = list.match(NAME) ?? [];
  const named = listed.filter((name) => name !== "*" && name !== '"*"');
  if (named.length === listed.length) return null;
  const names = [...new Set([...named, ...connected.map(quoteIdentifier)])].join(", ");
  return method && names ? `${method} (${names})` : names;
}
