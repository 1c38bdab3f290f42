import { SERVICES, type SettingChange } from "../../domain/hosted-services";
import { Refusal } from "../../domain/problem";
import type { ProblemCode } from "../../domain/problem-codes";
import type { PreflightCheck } from "../../domain/views/view";
import type { Server, Side } from "../sources/connections/request-connections";

/** A step in words, or statements to run on one server. */
export type Fix = string | { on: Side; sql: readonly string[] };

export interface Finding {
  level?: "warning" | "error";
  message: string;
  fix: Fix;
}

const CONFLICTS = new Set<ProblemCode>(["name_taken", "too_many_sources", "table_owned", "existing_rows"]);
const HINT_LINES_MAX = 20;

/** Passes with the message `passed` unless there is a finding, which is an error unless it says otherwise. */
export function check(code: ProblemCode, passed: string, finding?: Finding | false | null): PreflightCheck {
  return finding ? failed(code, finding) : { code, level: "ok", message: passed, fix: null, fix_on: null };
}

export function failed(code: ProblemCode, { level = "error", message, fix }: Finding): PreflightCheck {
  if (typeof fix === "string") return { code, level, message, fix, fix_on: null };
  return { code, level, message, fix: [...new Set(fix.sql)].join("\n"), fix_on: fix.on };
}

/** Roles and grants of a standby can be changed only on its primary. */
export function writableSide(server: Server): Side {
  return server.side === "upstream" && server.isStandby ? "primary" : server.side;
}

/** As much of a server as a change of its settings depends on. */
export type Configurable = Pick<Server, "side" | "service">;

export function changeSetting(
  { side, service }: Configurable,
  name: string,
  sqlValue: string,
  needs: SettingChange["needs"],
): Fix {
  if (service) return SERVICES[service].changeSetting({ name, value: sqlValue.replace(/^'(.*)'$/s, "$1"), needs });
  const then = needs === "reload" ? "SELECT pg_reload_conf();" : "-- Then restart the server.";
  return { on: side, sql: [`ALTER SYSTEM SET ${name} = ${sqlValue};`, then] };
}

/** An ALTER TABLE that waits for its lock makes every later reader and writer wait too. */
export function alterTables(on: Side, sql: readonly string[]): Fix {
  return { on, sql: ["SET lock_timeout = '2s';", ...sql, "RESET lock_timeout;"] };
}

/** Runs `work`, and turns a refusal into a failed check so that the other checks still run. */
export async function orCheck<Result>(checks: PreflightCheck[], work: () => Promise<Result>): Promise<Result | null> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    checks.push(failed(error.problem.code, { message: error.problem.message, fix: error.problem.hint }));
    return null;
  }
}

/** Refuses with the first error. */
export function refuseOnError(checks: readonly PreflightCheck[]): void {
  const [first, ...others] = checks.filter(({ level }) => level === "error");
  if (!first) return;
  const lines = first.fix?.split("\n") ?? [];
  const shown = lines.length > HINT_LINES_MAX ? [...lines.slice(0, HINT_LINES_MAX), "-- and so on"] : lines;
  const alsoFailed = others.map(({ message }) => ` Also: ${message}`).join("");
  throw new Refusal(CONFLICTS.has(first.code) ? 409 : 422, {
    code: first.code,
    message: first.message + alsoFailed,
    hint: (first.fix_on ? `Run on the ${first.fix_on}:\n` : "") + shown.join("\n"),
  });
}
