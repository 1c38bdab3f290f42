import type { Problem } from "../../domain/problem";
import type { ExportRecord } from "../../export/record";
import type { Session } from "../runtime/session";
import type { Export } from "./export";
import { announceTrouble, holding } from "./holding";

/** Stores and announces why tables cannot go on. A retry that fails in the same way adds no event. */
export async function holdTables(
  session: Session,
  tables: readonly Export[],
  problem: Problem,
  changeOf: (table: Export, problem: Problem) => Partial<ExportRecord> = holding,
): Promise<void> {
  const news = tables.filter(({ record }) => record.error?.message !== problem.message);
  if (news.length === 0) return;
  await session.connections.writers.use(session.signal, (writer) =>
    session.ledger.update(writer, () => ({ changes: news.map((table) => [table, changeOf(table, problem)]) })),
  );
  for (const table of news) announceTrouble(session, table, problem);
}
