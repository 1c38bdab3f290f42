/**
 * Gives a reverse source its tables with no copy. They are published and described before the pause, so whatever DDL runs
 * in the new database afterwards is a change of schema like any other.
 */
import { randomUUID } from "node:crypto";
import { chunksOf } from "../../../../domain/chunks";
import { TransientError, messageOf } from "../../../../domain/problem";
import type { Definition } from "../../../../domain/source/definition";
import type { ChosenTable } from "../../../../domain/source/selection";
import { transition } from "../../../../export/lifecycle";
import { baselineFrom, newRecord, type Baseline, type ExportRecord } from "../../../../export/record";
import type { Connection } from "../../../../postgres/connection";
import { readDefinitions } from "../../../../schema/read/definition";
import { readShapes } from "../../../../schema/read/shape";
import type { TableSummary } from "../../../../schema/read/types";
import { publicationNames, readPublished, TABLES_PER_TRANSACTION } from "../../../../upstream/publishing/publications";
import { applyPublishing } from "../../../../upstream/publishing/publishing";
import { changedMeanwhile } from "../../../common/errors";

export async function publishForReverse(
  destination: Connection,
  slot: string,
  keylessTables: Definition["keyless_tables"],
  tables: readonly TableSummary[],
  all: ReadonlySet<number>,
): Promise<void> {
  const wish = { slot, keylessTables, isExport: (oid: number) => all.has(oid) };
  const oids = tables.map(({ oid }) => oid);
  const { failures } = await applyPublishing(destination, wish, oids, true);
  const failed = tables.find(({ oid }) => failures.has(oid));
  if (failed)
    throw new TransientError({
      code: "no_way_back",
      message: `${failed.sqlName} could not be published in the destination: ${messageOf(failures.get(failed.oid))}.`,
      hint: "End any transaction that has the table open there, and start again.",
    });
}

/** It streams from wherever the source begins. */
function adopted({ table, revision, existingRows }: ChosenTable<TableSummary>, baseline: Baseline): ExportRecord {
  const { oid, schema, sqlName, ancestors } = table;
  const names = { table: { schema, name: table.name }, chosenAs: { sqlName, schema, ancestors } };
  const choice = { choiceRevision: revision, existingRows, keepsRows: false, savesRows: false };
  const pending = newRecord({ id: randomUUID(), relationOid: oid, ...names, ...choice }, 0n);
  const copied = transition(pending, { type: "copied", baseline, offset: 0n, rows: 0, isArchive: false }, 0n);
  const streaming = copied && transition(copied, { type: "joined", drift: 0 }, 0n);
  if (!streaming) throw new TypeError("a new export did not join the stream");
  return streaming;
}

/** In the order of `chosen`. */
export async function describeForReverse(
  destination: Connection,
  slot: string,
  chosen: readonly ChosenTable<TableSummary>[],
): Promise<ExportRecord[]> {
  const records: ExportRecord[] = [];
  for (const some of chunksOf(chosen, TABLES_PER_TRANSACTION)) {
    const oids = some.map(({ table }) => table.oid);
    const { members } = await readPublished(destination, publicationNames(slot, { publication: null }), oids);
    const shapes = await readShapes(destination, oids);
    const definitions = await readDefinitions(
      destination,
      oids.map((oid) => ({ oid })),
    );
    for (const one of some) {
      const { oid } = one.table;
      const [member, shape, definition] = [members.get(oid), shapes.get(oid), definitions.get(oid)];
      if (definition instanceof Error) throw definition;
      if (!member || !shape || !definition) throw changedMeanwhile();
      const appendOnly = !member.sendsUpdatesAndDeletes;
      records.push(adopted(one, baselineFrom({ shape, definition, membership: member.signature, appendOnly })));
    }
  }
  return records;
}
