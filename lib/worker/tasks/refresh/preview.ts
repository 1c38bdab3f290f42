/** Tells what a refresh would do to tables' rows and definitions, and does none of it. */
import { countRows, mergeStaging } from "../../../destination/merge";
import { withFormerLabels } from "../../../destination/progress/enum-labels";
import { BEGIN_WRITING } from "../../../destination/writer";
import { TableError } from "../../../domain/problem";
import type { Connection } from "../../../postgres/connection";
import { runPipeline } from "../../../postgres/pipeline";
import { createPrerequisites, planEarlyPrerequisites } from "../../../schema/ddl/prerequisites";
import { incompatibilities } from "../../../schema/diff/compatibility";
import { pause } from "../../common/waiting";
import { forEachTable } from "../../ledger/culprit";
import type { TaskContext } from "../context";
import { retryOnLocks, outlastLocks } from "../lock-waits";
import { statementsOf, isAltered } from "../schema-change/alter-tables";
import { rehearse } from "../schema-change/rehearse";
import { mergeOf, readAlteration, withChange, type Refreshed, type Staged } from "./staged";

const LOCKED_REST_MS = 3000;

/** Throws unless the table's rows can be compared with no part of its change of schema made. */
export async function prepareForPreview(
  context: TaskContext,
  loader: Connection,
  one: Pick<Staged, "table" | "baseline" | "keepsRows">,
  signal: AbortSignal,
): Promise<void> {
  const alteration = await readAlteration(loader, one);
  const { from, to, live } = alteration;
  const steps = isAltered(alteration) ? await planEarlyPrerequisites(loader, to.destination, from.destination) : [];
  const lacksType = steps.some(({ prerequisite: { kind } }) => kind === "type" || kind === "extension");
  if (lacksType || (live && incompatibilities(to.destination, live).length > 0)) {
    const ddl = statementsOf(await rehearse(context, [alteration], signal), one.table);
    const pending = ddl.length > 0 ? ` A refresh would run: ${ddl.join("; ")}.` : "";
    throw new TableError({
      code: "preview_unavailable",
      message: `The two tables differ in their columns, so their rows cannot be compared.${pending}`,
      hint: "Refresh the table without a preview.",
    });
  }
  if (isAltered(alteration)) return;
  const wanted = await withFormerLabels(loader, context.ledger.fence.sourceId, to.destination);
  await createPrerequisites(loader, wanted, one.table.record.baseline?.destination);
}

export async function previewTables(
  context: TaskContext,
  loader: Connection,
  staged: readonly Staged[],
  signal: AbortSignal,
): Promise<Refreshed[]> {
  const tables = staged.map(({ table }) => table);
  await runPipeline(loader, BEGIN_WRITING);
  const compared = await outlastLocks(loader, tables, () =>
    forEachTable(staged, async (one) => {
      const alteration = await readAlteration(loader, one);
      const counts = alteration.live
        ? await mergeStaging(loader, mergeOf(one, alteration.live), true)
        : { inserted: await countRows(loader, one.target), updated: 0, deleted: 0, kept: 0 };
      return { alteration, counts };
    }),
  );
  await loader.execute("ROLLBACK");
  const alterations = compared.map(({ alteration }) => alteration);
  const ddl = await retryOnLocks(
    tables,
    () => rehearse(context, alterations, signal),
    () => pause(LOCKED_REST_MS, signal),
  );
  return compared.map(({ alteration, counts }) => withChange(counts, alteration, statementsOf(ddl, alteration.table)));
}
