import type { TableRefresh } from "../domain/jobs/job";
import type { Lsn } from "../domain/lsn";
import type { ExistingRows } from "../domain/source/definition";
import type { SelectableTable } from "../domain/source/selection";
import type { QualifiedName } from "../postgres/quote";
import { SAME_NAMES } from "../rules/naming";
import { treatmentAt, type Restriction } from "../rules/restriction";
import type { DestinationDefinition, TableDefinition } from "../schema/read/definition-types";
import type { TableShape } from "../schema/read/types";
import { mappingOf, project, type Mapping } from "./mapping";
import type { CopiedState, UncopiedState } from "./states";

export interface UpstreamSide {
  shape: TableShape;
  /** Of what arrives, under the upstream's names. */
  definition: TableDefinition;
  /** Absent where no rule keeps anything out. */
  restriction?: Restriction;
  /** The constraints and indexes that do not fit what arrives. */
  leftOut?: string[];
  /** How it was published. */
  membership: string;
  appendOnly: boolean;
}

/** Both sides as they were when the rows were copied, or last changed in place. What differs upstream later is a change of schema. */
export interface Baseline extends UpstreamSide {
  destination: DestinationDefinition;
  mapping: Mapping;
}

/** A baseline is stored in the destination, and an enum's labels are the values of the columns that hold it. */
export function withoutHiddenTypes(shape: TableShape, restriction: Restriction | undefined): TableShape {
  if (!restriction?.columns) return shape;
  const arrives = (attnum: number): boolean => treatmentAt(restriction, attnum).kind !== "omit";
  return { ...shape, types: shape.types.filter(({ heldBy }) => heldBy.some(arrives)) };
}

export function baselineFrom(side: UpstreamSide, naming = SAME_NAMES): Baseline {
  const { shape, definition, restriction } = side;
  const sides = { destination: project(definition, naming), mapping: mappingOf(definition, restriction) };
  return Object.assign({}, side, sides, { shape: withoutHiddenTypes(shape, restriction) });
}

/** `stored-copy.ts` says how one comes to be whole. */
export interface StoredCopy {
  scratch: QualifiedName;
  /** Differs once the scratch table would be created in another way. */
  layout: string;
  baseline: Baseline;
  /** Of the table under the first snapshot. A row beyond them has been touched since. */
  pages: number;
  /** An estimate, until it is whole. */
  rows: number;
  /** An earlier change is in the first snapshot, and may be of a row that the table's filter keeps out. */
  notesFrom: Lsn;
  /** It holds no commit from here on. */
  position: Lsn;
  /** It holds every commit below its position. */
  isWhole: boolean;
}

/** What is known of an export in every state. */
export interface ExportFacts {
  id: string;
  relationOid: number;
  /** Its name in the destination. */
  table: QualifiedName;
  /** The names under which it was chosen, so that a rename upstream does not take it out of the selection. */
  chosenAs: SelectableTable;
  choiceRevision: number;
  existingRows: ExistingRows;
  /** It streams on top of rows that were there before, and waits for the user where another would be refreshed. */
  kept: boolean;
  /** It may hold rows that the upstream lacks and that it was told to keep. Only a refresh that the user asks for deletes them. */
  keepsRows: boolean;
  /** The upstream may have lost commits that it holds, so its next refresh first saves what it deletes or overwrites. */
  savesRows: boolean;
  snapshotRecords: number;
  drift: number;
  /** Lets a job's report outlive a crash right after its merge. */
  lastRefresh: (TableRefresh & { jobId: string }) | null;
  /** What it has needed in the destination and needs no more, the newest last. */
  formerNeeds: string[];
  /** What its first copy or its refresh has done so far. */
  copy: StoredCopy | null;
}

export type UncopiedRecord = ExportFacts & { state: UncopiedState; baseline: null };
export type CopiedRecord = ExportFacts & { state: CopiedState; baseline: Baseline };

/** An export as the destination keeps it. It changes only in a transaction with the rows that it describes. */
export type ExportRecord = UncopiedRecord | CopiedRecord;

type Choice = Omit<ExportFacts, "kept" | "snapshotRecords" | "drift" | "lastRefresh" | "formerNeeds" | "copy">;

export function newRecord(choice: Choice, slotPosition: Lsn): ExportRecord {
  const state = { name: "pending", offset: slotPosition, needs: "copy" } as const;
  const unused = { kept: false, snapshotRecords: 0, drift: 0, lastRefresh: null, formerNeeds: [], copy: null };
  return Object.assign({}, choice, unused, { state, baseline: null });
}

/** As the upstream had it when its rows last were in step. */
export function lastKnownName({ baseline, chosenAs }: ExportRecord): string {
  return baseline?.shape.sqlName ?? chosenAs.sqlName;
}
