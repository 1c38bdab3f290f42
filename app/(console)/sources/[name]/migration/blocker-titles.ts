import { labelOf } from "@/app/_ui/format";
import type { ProblemCode } from "@/lib/domain/problem-codes";

/** What may block a cutover and be accepted, by its code. */
const TITLES: Partial<Record<string, string>> = {
  children_not_chosen: "Rows of inheriting tables",
  unlogged_rows: "Rows of unlogged tables",
  extension_data: "Data of extensions",
  extension_jobs: "Jobs of pg_cron",
  extension_version: "Versions of extensions",
  missing_role: "Missing roles",
  access_withheld: "Withheld grants",
  user_mapping: "User mappings",
  differs: "Objects that differ",
  only_in_destination: "Objects only in the destination",
  event_trigger: "Event triggers",
  rejected: "Objects that the destination refused",
  sequence_position: "Positions of sequences",
  superuser_sessions: "Superusers’ sessions",
  read_only_overridden: "Roles that can still write",
  upstream_answers: "An upstream that still answers",
  known_difference: "Tables known to differ",
  table_not_copied: "Tables not copied",
  table_behind: "Tables that are behind",
  schema_unknown: "The unread schema",
} satisfies Partial<Record<ProblemCode, string>>;

export function blockerTitle(code: string): string {
  return TITLES[code] ?? labelOf(code);
}
