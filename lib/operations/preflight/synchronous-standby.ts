import type { PreflightCheck } from "../../domain/views/view";
import { quoteIdentifier, quoteLiteral } from "../../postgres/quote";
import { changeSetting, check, type Configurable } from "./check";

export interface Standbys {
  synchronousNames: string;
  /** The `application_name` of each client that streams, other than Tidemark. */
  connected: string[];
  /** A slot that nobody uses may be that of a standby which is away. */
  hasAbsent: boolean;
}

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

/** A list that lacks a standby can make commits wait for ever, and an empty one ends synchronous replication. */
export function checkSynchronousStandby(
  upstream: Configurable,
  { synchronousNames, connected, hasAbsent }: Standbys,
): PreflightCheck {
  const names = withoutWildcard(synchronousNames, connected);
  const required = Number(/^\s*(?:first\s+|any\s+)?(\d+)\s*\(/i.exec(synchronousNames)?.[1] ?? 1);
  const areAllKnown = !hasAbsent && connected.length >= required && !connected.includes("");
  return check(
    "synchronous_standby",
    "The upstream's commits will not wait for Tidemark.",
    names !== null && {
      message:
        "synchronous_standby_names has a *, which Tidemark would match: commits would wait for it, and count it " +
        "in place of a real standby. Name the standbys instead.",
      fix: areAllKnown
        ? changeSetting(upstream, "synchronous_standby_names", quoteLiteral(names), "reload")
        : "Not every standby is connected under a name. In synchronous_standby_names, put the application_name of " +
          "each in place of the *, and reload.",
    },
  );
}
