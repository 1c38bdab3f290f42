/** Every fix of a preflight as one script for psql. */
import type { Endpoint } from "@/lib/domain/views/endpoint";
import type { PreflightCheck } from "@/lib/domain/views/view";

type Side = NonNullable<PreflightCheck["fix_on"]>;
export type Endpoints = Record<Side, Endpoint | undefined>;

/** A standby gets its roles and grants from its primary, which therefore comes first. */
const SIDES: Side[] = ["primary", "upstream", "destination"];

/** Names in a message may hold line breaks, after which the rest would be SQL. */
function comment(text: string): string {
  return text.replaceAll(/^/gm, "-- ");
}

/** Leaves nothing that psql would take for a quote or a variable. */
function encode(part: string): string {
  return encodeURIComponent(part).replaceAll("'", "%27");
}

/** Null where no fix is SQL. What cannot be run, because it is a step in words or for an unknown server, is a comment. */
export function fixScript(checks: readonly PreflightCheck[], endpoints: Endpoints): string | null {
  const found = checks.filter(({ level, fix }) => level !== "ok" && fix !== null);
  if (!found.some(({ fix_on }) => fix_on)) return null;
  const cause = ({ level, message }: PreflightCheck): string =>
    comment(`${level === "error" ? "Needed" : "Advised"}: ${message}`);

  const byHand = found
    .filter(({ fix_on }) => !fix_on || !endpoints[fix_on])
    .map(
      (check) =>
        `${cause(check)}\n${comment(`${check.fix_on ? `Run on the ${check.fix_on}:\n` : "By hand: "}${check.fix ?? ""}`)}`,
    );
  const sectionsOf = (some: readonly PreflightCheck[]): string[] =>
    SIDES.flatMap((side) => {
      const endpoint = endpoints[side];
      const fixes = some.filter(({ fix_on }) => fix_on === side).map((check) => `${cause(check)}\n${check.fix ?? ""}`);
      if (!endpoint || fixes.length === 0) return [];
      const { host, port, database } = endpoint;
      return [
        `-- On the ${side}\n\\connect -reuse-previous=on postgresql://${encode(host)}:${String(port)}/${encode(database)}`,
        ...fixes,
      ];
    });
  // A hosted service refuses ALTER SYSTEM, which ends the script, so those come last.
  const isSetting = ({ fix }: PreflightCheck): boolean => fix?.startsWith("ALTER SYSTEM") ?? false;
  const sections = [...sectionsOf(found.filter((check) => !isSetting(check))), ...sectionsOf(found.filter(isSetting))];
  const head =
    "-- What Tidemark needs. Run it with psql -f, as a role that administers these servers.\n\\set ON_ERROR_STOP on";
  return `${[head, ...byHand, ...sections].join("\n\n")}\n`;
}
