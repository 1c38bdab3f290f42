import { noteStatement } from "../../destination/progress/key-notes";
import type { Assignment } from "../../domain/source/assignment";
import type { ChangeList } from "../../pgoutput/change-list";
import type { Change } from "../../pgoutput/messages";
import { touchedKeys } from "../../pgoutput/touched-keys";
import type { Statement } from "../../postgres/pipeline";
import type { Export } from "../ledger/export";
import { sealKeys } from "../ledger/sealed-keys";

/** The least that is read again at a time. */
const CHANGES_PER_NOTE_MAX = 500;

/** For the tables whose copy is not whole yet. It takes their changes as they came, before any rule. */
export function noteKeys(assignment: Assignment, byTable: ReadonlyMap<Export, ChangeList>): Statement[] {
  const statements: Statement[] = [];
  for (const [{ id, noting }, changes] of byTable) {
    if (!noting) continue;
    const some: Change[] = [];
    const flush = (): void => {
      const [first, last] = [some[0], some.at(-1)];
      if (!first || !last) return;
      const keys = touchedKeys(some.splice(0), noting.keyColumns);
      const commits = { firstCommit: first.commitLsn, lastCommit: last.commitLsn };
      const sealedKeys = keys && sealKeys(assignment, id, keys);
      statements.push(noteStatement(id, { ...commits, count: keys?.length ?? 1, sealedKeys }));
    };
    for (const change of changes)
      if (change.commitLsn >= noting.from && some.push(change) === CHANGES_PER_NOTE_MAX) flush();
    flush();
  }
  return statements;
}
