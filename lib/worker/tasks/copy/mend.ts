/** Reads again the rows that were touched while a copy's pages were read. `stored-copy.ts` has the argument. */
import { commitCopyProgress, type CopyFence, type CopyProgress } from "../../../destination/progress/copies";
import { countNotedKeys, discardKeyNotes, readKeyNotes } from "../../../destination/progress/key-notes";
import { createKeyIndex } from "../../../destination/staging";
import { mapKey } from "../../../export/mapping";
import type { Baseline, StoredCopy } from "../../../export/record";
import type { Key } from "../../../pgoutput/touched-keys";
import { quoteName } from "../../../postgres/quote";
import { hasherFor } from "../../../rules/mask";
import { isHash, treatmentOf } from "../../../rules/restriction";
import { hasKeyAmongSql, textArrayOf } from "../../../schema/read/key-lookup";
import { readTargets } from "../../../schema/read/target";
import { readPositionForWait } from "../../../upstream/position";
import type { Export } from "../../ledger/export";
import { openKeys } from "../../ledger/sealed-keys";
import type { OpenTable } from "../../snapshot/shared-snapshot";
import { nextStepSize, sliceTimingOf } from "../../snapshot/slice-timing";
import type { CopyContext } from "../context";
import { copyRows, type CopyTarget } from "./copy-rows";
import { StartAgain, type Slice } from "./slice";

const FIRST_STEP_KEYS = 200;
const STEP_KEYS_MAX = 50_000;
/** A table that was never analyzed might be scanned for each key. */
const USE_INDEXES_SQL = "SET LOCAL enable_seqscan = off";

/** Does before the snapshot whatever may take long, so that the snapshot is not held for it. Gives the keys to read. */
export async function prepareToMend(
  { connections, stream }: CopyContext,
  table: Export,
  { scratch, baseline }: StoredCopy,
  signal: AbortSignal,
): Promise<number> {
  const catchUp = async (): Promise<void> => {
    await stream.reach((await connections.catalog(readPositionForWait)).position, signal);
  };
  await catchUp();
  const keys = await connections.loaders.use(signal, async (loader) => {
    const count = await countNotedKeys(loader, table.id);
    if (count === 0) return 0;
    table.progress.phase = "index";
    await createKeyIndex(loader, table.id, scratch, mapKey(baseline.mapping, baseline.shape.keyColumns));
    return count;
  });
  await catchUp();
  return keys;
}

/** For each column of the key, its values as the destination has them. */
function arrivingValues({ shape, restriction }: Baseline, keys: readonly Key[], maskKey: string): string[][] {
  return shape.keyColumns.map((name, place) => {
    const treatment = treatmentOf(restriction, name);
    const hasher = isHash(treatment) ? hasherFor(treatment, maskKey) : null;
    return keys.map(({ [place]: value = "" }) => hasher?.(Buffer.from(value, "latin1"), 0, value.length) ?? value);
  });
}

/** COPY takes no parameters, so the upstream is given the keys as settings of its transaction. */
const settingOf = (place: number): string => `tidemark.key_${place}`;

/** Gives the progress once the copy is exactly the snapshot's table, or null if the slice has ended before that. */
export async function mend(
  slice: Slice,
  source: OpenTable,
  target: CopyTarget,
  stored: { fence: CopyFence; progress: CopyProgress },
): Promise<CopyProgress | null> {
  const { context, table, shared, loader, controller } = slice;
  const { reader, baseline, measure } = source;
  const { keyColumns } = baseline.shape;
  const { assignment } = context.worker;
  const below = shared.snapshot.consistentPoint;
  await context.stream.reach(below, controller.signal);
  const [[upstream], [scratch]] = await Promise.all([
    readTargets(reader, [baseline.shape]),
    readTargets(loader, [target.table]),
  ]);
  const settings = keyColumns.map((_, place) => `pg_catalog.current_setting('${settingOf(place)}')::text[]`);
  const parameters = keyColumns.map((_, place) => `$${place + 1}::text::text[]`);
  const toRead = upstream && hasKeyAmongSql(upstream, keyColumns, settings);
  const toDelete = scratch && hasKeyAmongSql(scratch, mapKey(baseline.mapping, keyColumns), parameters);
  if (!toRead) throw new StartAgain("The table's key has no index.");
  await reader.execute(USE_INDEXES_SQL);

  let { progress } = stored;
  for (let [after, keysMax] = ["0", FIRST_STEP_KEYS]; ;) {
    const startedAtMs = performance.now();
    const notes = await readKeyNotes(loader, table.id, { after, below, keysMax });
    const upTo = notes.at(-1)?.sequence;
    if (upTo === undefined) return progress;
    // The first note may have come after the copy was prepared.
    if (!toDelete || shared.ending.aborted) return null;
    const sealed = notes.map(({ sealedKeys }) => sealedKeys);
    const keys = openKeys(assignment, table.id, sealed);
    if (!keys) throw new StartAgain("Some of the table's changes did not name their rows by its key.");

    for (const place of keyColumns.keys())
      await reader.execute("SELECT FROM pg_catalog.set_config($1, $2, true)", [
        settingOf(place),
        textArrayOf(keys.map((key) => key[place] ?? "")),
      ]);
    await loader.execute(`BEGIN; ${USE_INDEXES_SQL}`);
    const deleted = await loader.execute(
      `DELETE FROM ONLY ${quoteName(target.table)} WHERE ${toDelete}`,
      arrivingValues(baseline, keys, assignment.maskKey).map(textArrayOf),
    );
    const bytes = (keys.length * measure.heapBytes) / Math.max(1, measure.estimatedRows);
    const inserted = await copyRows(slice, source, target, { reader, loader, condition: toRead, bytes });
    await discardKeyNotes(loader, table.id, { after, upTo, below });
    progress = { ...progress, mendedRows: progress.mendedRows + inserted - deleted };
    await commitCopyProgress(loader, stored.fence, progress);
    slice.advanced();
    const next = nextStepSize(keysMax, performance.now() - startedAtMs, sliceTimingOf(context.definition));
    [after, keysMax] = [upTo, Math.min(STEP_KEYS_MAX, next)];
  }
}
