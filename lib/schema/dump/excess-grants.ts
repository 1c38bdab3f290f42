/** Compares privileges one by one, since versions group them differently. No I/O. */
import { supports } from "../../postgres/features";
import { NAME } from "./dump-text";

const STATEMENT = new RegExp(
  String.raw`^(GRANT|REVOKE) ((?:"[^"]*"|[^"])+?) ON (.*) (?:TO|FROM) (${NAME})( WITH GRANT OPTION)?;$`,
  "s",
);
const PRIVILEGE = /([A-Z]+)(\((?:"[^"]*"|[^")])+\))?/g;
const TABLE_PRIVILEGES = "SELECT,INSERT,UPDATE,DELETE,TRUNCATE,REFERENCES,TRIGGER,MAINTAIN";

export interface Grant {
  sql: string;
  isRevocation: boolean;
  /** Each with its column, if it has one. */
  privileges: { name: string; column: string }[];
  target: string;
  role: string;
  mayPassOn: boolean;
}

export function parseGrant(sql: string): Grant[] {
  const [, verb, list = "", target = "", role = "", option] = STATEMENT.exec(sql) ?? [];
  const spelled = list === "ALL" && target.startsWith("TABLE ") ? TABLE_PRIVILEGES : list;
  const privileges = [...spelled.matchAll(PRIVILEGE)].map(([, name = "", column = ""]) => ({ name, column }));
  return verb ? [{ sql, isRevocation: verb === "REVOKE", privileges, target, role, mayPassOn: Boolean(option) }] : [];
}

/** Whether `grant` gives something that none of `wanted` does. Before 17 there is no MAINTAIN to compare. */
export function exceeds(grant: Grant, wanted: readonly Grant[], upstreamMajor: number): boolean {
  const given = wanted
    .filter(
      ({ isRevocation, role, mayPassOn }) => !isRevocation && role === grant.role && (mayPassOn || !grant.mayPassOn),
    )
    .flatMap(({ privileges }) => privileges);
  return grant.privileges.some(
    ({ name, column }) =>
      !(name === "MAINTAIN" && !supports(upstreamMajor, "maintainPrivilege")) &&
      !given.some((one) => one.column === column && (one.name === name || one.name === "ALL")),
  );
}

/** Null if nothing else is left of the statement. */
export function withoutMaintain(sql: string): string | null {
  if (/\b(GRANT|REVOKE) MAINTAIN ON /.test(sql)) return null;
  return sql
    .replace(/\b((?:GRANT|REVOKE) (?:[A-Z]+,)*?)(?:MAINTAIN,|(?<=,)MAINTAIN(?= ON ))/, "$1")
    .replace(/, ON /, " ON ");
}
