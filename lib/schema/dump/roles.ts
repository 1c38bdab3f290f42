/** The roles in the grants and policies that pg_dump prints. Names stay in SQL spelling throughout. */

const TOKEN = /"(?:[^"]|"")*"|'(?:[^']|'')*'|[\w$]+|\S/g;
const STATEMENT = /(?:"[^"]*"|[^";])+;/g;
const BEFORE_A_ROLE = ["TO", "FROM", "ROLE"];

/** Calls `rename` for each role that the statement names, and puts its answer in that place. */
export function renameRoles(sql: string, rename: (role: string) => string): string {
  let depth = 0;
  let expected: "role" | "comma" | null = null;
  return sql.replace(TOKEN, (token) => {
    const isRole = expected === "role";
    depth += Number(token === "(") - Number(token === ")");
    if (isRole) expected = "comma";
    else if (depth === 0 && (BEFORE_A_ROLE.includes(token) || (expected === "comma" && token === ",")))
      expected = "role";
    else expected = null;
    return isRole && token !== "PUBLIC" ? rename(token) : token;
  });
}

/** The destination's role stands in for the upstream's, unless the destination has one of that name. Any one spelling will do. */
export function substituteRole(
  role: string,
  upstream: { role: string },
  destination: { role: string; roles: ReadonlyMap<string, unknown> },
): string {
  return role === upstream.role && !destination.roles.has(role) ? destination.role : role;
}

/** Each by itself, so that one missing role costs no other its grant. The owner grants what others had passed on. */
export function grantStatements(sql: string): string[] {
  return (sql.match(STATEMENT) ?? [])
    .map((one) => one.trim())
    .filter((one) => !/^(RE)?SET SESSION AUTHORIZATION/.test(one));
}

/** Undoes one GRANT. */
export function revocationOf(grant: string): string {
  return grant.replace(/^GRANT (.*) TO ((?:"[^"]*")+|[\w$]+)(?: WITH GRANT OPTION)?;$/s, "REVOKE $1 FROM $2 CASCADE;");
}
