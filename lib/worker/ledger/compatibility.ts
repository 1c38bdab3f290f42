/** The checks between a table's changes and its rows: nothing is written unless both ends are as they were copied. */
import { firesTriggers } from "../../destination/writer";
import { TableError } from "../../domain/problem";
import type { Baseline } from "../../export/record";
import type { Change, Relation } from "../../pgoutput/messages";
import type { Connection } from "../../postgres/connection";
import { incompatibilities } from "../../schema/diff/compatibility";
import { streamedColumns } from "../../schema/diff/in-place";
import type { DestinationDefinition } from "../../schema/read/definition-types";
import { readTargets } from "../../schema/read/target";
import type { TargetTable } from "../../schema/read/types";
import { schemaChanged } from "../common/errors";
import { baselineOf, type Export } from "./export";

const TARGET_AGE_MS_MAX = 5000;

function matchesBaseline(relation: Relation, baseline: Baseline): boolean {
  const { shape } = baseline;
  const generated = new Set(shape.columns.filter((column) => column.generated !== "no").map(({ name }) => name));
  const published = new Set(streamedColumns(baseline));
  const expected = shape.columns.filter(({ name }) => published.has(name) && !generated.has(name));
  const sent = relation.columns.filter(({ name }) => !generated.has(name));
  const flagged = relation.columns.filter(({ isKey }) => isKey);
  const hasSameKey =
    flagged.length === shape.keyColumns.length && flagged.every(({ name }) => shape.keyColumns.includes(name));
  return (
    sent.length === expected.length &&
    sent.every(({ name, typeOid, typeModifier }, place) => {
      const column = expected[place];
      return column?.name === name && column.typeOid === typeOid && column.typeModifier === typeModifier;
    }) &&
    (shape.identity === "none" ||
      (shape.identity === "full" ? relation.identityFull : !relation.identityFull && hasSameKey))
  );
}

export function checkChangesCompatible(changes: readonly Change[], baseline: Baseline): void {
  let checked: Relation | undefined;
  for (const { relation } of changes) {
    if (relation === checked) continue;
    if (!matchesBaseline(relation, baseline) || relation.columns.length !== (checked ?? relation).columns.length)
      throw new TableError(schemaChanged(["The table's columns or key are no longer those that were copied."]));
    checked = relation;
  }
}

export function checkTargetCompatible(
  writer: Connection,
  definition: DestinationDefinition,
  target: TargetTable | null,
): TargetTable {
  if (!target)
    throw new TableError({
      code: "destination_missing",
      message: "The table no longer exists in the destination.",
      hint: "Refresh the table to create and fill it again.",
    });
  const reasons = incompatibilities(definition, target);
  if (reasons.length > 0)
    throw new TableError({
      code: "destination_misfit",
      message: `The destination table cannot take the upstream's rows: ${reasons.join(" ")}`,
      hint: "Alter the destination table to match. The table then goes on by itself.",
    });
  if (target.activeTriggers.length > 0 && firesTriggers(writer))
    throw new TableError({
      code: "destination_triggers",
      message: `Replicated rows would set off the destination's ${target.activeTriggers.join(", ")}.`,
      hint: "Drop or disable them, or GRANT SET ON PARAMETER session_replication_role to the role and resume the source.",
    });
  return target;
}

/** Remembers destination tables for a few seconds, so that a batch costs no catalog query. */
export class TargetCache {
  private readonly known = new WeakMap<Export, { target: TargetTable; baseline: Baseline; readAtMs: number }>();

  /** Reads the tables that it does not know, and gives why some of them cannot be written. */
  async prepare(writer: Connection, tables: readonly Export[]): Promise<Map<Export, unknown>> {
    const readAtMs = performance.now();
    const unknown = tables.filter((table) => {
      const entry = this.known.get(table);
      return entry?.baseline !== table.record.baseline || readAtMs - entry.readAtMs > TARGET_AGE_MS_MAX;
    });
    const failures = new Map<Export, unknown>();
    if (unknown.length === 0) return failures;
    const targets = await readTargets(
      writer,
      unknown.map(({ record }) => record.table),
    );
    for (const [place, table] of unknown.entries()) {
      const baseline = baselineOf(table);
      try {
        this.known.set(table, {
          target: checkTargetCompatible(writer, baseline.destination, targets[place] ?? null),
          baseline,
          readAtMs,
        });
      } catch (error) {
        failures.set(table, error);
      }
    }
    return failures;
  }

  targetOf(table: Export): TargetTable {
    const entry = this.known.get(table);
    if (!entry) throw new Error(`${table.name} was not prepared`);
    return entry.target;
  }

  forget(table: Export): void {
    this.known.delete(table);
  }
}
