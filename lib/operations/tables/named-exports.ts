import { Refusal } from "../../domain/problem";
import { readRunningJobs } from "../../store/jobs/jobs";
import type { Database } from "../../store/store";
import { listOf } from "../wording";
import type { UpstreamTables } from "./upstream-tables";

export function notAnExport(names: readonly string[]): Refusal {
  return new Refusal(409, {
    code: "not_an_export",
    message: `The source does not replicate ${listOf(names)}.`,
    hint: "Check the name against the source's tables, or add the table first.",
  });
}

/** The exports that canonical names stand for, each once. A name that stands for none is refused. */
export function exportsNamed(names: readonly string[], exports: ReadonlySet<string>, tables: UpstreamTables): string[] {
  tables.refuseUnknown(names.filter((name) => !exports.has(name)));
  const meant = (name: string): string[] =>
    [name, ...tables.meantBy(name).map(({ sqlName }) => sqlName)].filter((table) => exports.has(table));
  const strangers = names.filter((name) => meant(name).length === 0);
  if (strangers.length > 0) throw notAnExport(strangers);
  return [...new Set(names.flatMap(meant))];
}

/** A refresh that Tidemark started gives way. */
export async function refuseIfInRefresh(db: Database, sourceId: string, tables: readonly string[]): Promise<void> {
  const asked = new Set(tables);
  for (const job of await readRunningJobs(db, sourceId, "refresh")) {
    const shared = job.request.tables.filter((table) => asked.has(table));
    if (shared.length > 0 && !job.request.automatic)
      throw new Refusal(409, {
        code: "refresh_running",
        message: `A job is still refreshing ${listOf(shared)}.`,
        hint: `Wait for it to end, or cancel it. Its id is ${job.id}.`,
      });
  }
}
