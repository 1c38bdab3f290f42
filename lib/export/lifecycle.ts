/**
 * A table's life. Each step is an event that the ledger commits with the rows, and nothing else changes a record.
 *
 *   pending ──copied, rows_kept, refreshed──> catching_up ──joined──> streaming
 *    │  ^                                       ^    ^ └<──left_stream──┘ │
 *   failed                            replayed  │    │                    │ failed
 *                                               └── held <────────────────┘
 *
 *   catching_up, streaming, held ──altered──> changing_schema ──changed_in_place──> catching_up
 *                │                             │  ^       │  ^
 *                │                    proposed │  │       │  │ plan_changed
 *                │                             v  │       │  │
 *                │              awaiting_approval ┘       │  │
 *                │                  approved, altered     │  │
 *                │                        refresh_ordered v  │
 *                └──────────lost_changes──────────> needs_refresh ──refreshed──> catching_up
 *
 *   any copied state ──gone──> dropping ──retired──> dropped ──left_place──> dropped
 *
 * | State             | Its changes are | Who moves it on                                                          |
 * | pending, failed   | ignored         | A copy, or a refresh if it is to merge. Both park its changes meanwhile. |
 * | catching_up, held | parked          | A catch-up, which replays them and joins behind the gate.                |
 * | streaming         | applied         | The stream or the catalog's watcher; a refresh or a verification.        |
 * | changing_schema   | parked          | A change of schema, which runs a plan, shows one, or orders a refresh.   |
 * | awaiting_approval | parked          | The user, by way of the catalog's watcher.                               |
 * | needs_refresh     | ignored         | A refresh: Tidemark's, or the user's where rows were kept or loop.       |
 * | dropping          | parked          | A last replay, once the stream has passed the DROP.                      |
 *
 * A copy that has yet to take its name, as a partition of a swapped table does, goes straight to changing_schema.
 * A state with a gap parks nothing, and only a refresh closes the gap. A user's refresh may start from any state but the
 * last two, and a recovery sends every table that has rows to needs_refresh.
 *
 * Tasks, the stream and the watcher race: a catch-up may be about to commit when the watcher finds the table altered. The
 * one that comes second gives an event that its new state does not take, and is answered with null.
 */
import type { Lsn } from "../domain/lsn";
import type { Problem } from "../domain/problem";
import type { EventOf, ExportEvent } from "./events";
import { formerNeedsAfter } from "./former-needs";
import type { Baseline, CopiedRecord, ExportFacts, ExportRecord, UncopiedRecord } from "./record";
import { gapOf, offsetOf, type CopiedState, type Gap, type Plan, type UncopiedState } from "./states";
import { isArchive, isBehind } from "./status";

const RECOVERED: Gap = {
  cause: "own_step",
  problem: {
    code: "recovering",
    message: "The source was recovered onto a new slot. The table keeps its old rows until it has been refreshed.",
    hint: "Tidemark refreshes it by itself.",
  },
};

const ALTERED = "The table's definition changed.";

/** A literal that begins with a spread gets a hidden class of its own, and reading thousands of those is very slow. */
function move(record: UncopiedRecord, state: UncopiedState, facts?: Partial<ExportFacts>): ExportRecord;
function move(record: CopiedRecord, state: CopiedState, facts?: Partial<ExportFacts>): ExportRecord;
function move(record: ExportRecord, state: ExportRecord["state"], facts?: Partial<ExportFacts>): ExportRecord {
  return Object.assign({}, record, facts, { state });
}

function withCopy(record: ExportRecord, copy: ExportFacts["copy"]): ExportRecord {
  return Object.assign({}, record, { copy });
}

function rebase(
  record: ExportRecord,
  baseline: Baseline,
  state: CopiedState,
  facts?: Partial<ExportFacts>,
): CopiedRecord {
  const { schema, name } = baseline.destination;
  const formerNeeds = formerNeedsAfter(record, baseline);
  const known: ExportFacts = record;
  return Object.assign({}, known, facts, { state, baseline, table: { schema, name }, formerNeeds });
}

function needingRefresh(offset: Lsn, gap: Gap, plan: Plan | null = null): UncopiedState & CopiedState {
  return { name: "needs_refresh", offset, gap, plan, failure: null };
}

function changing(offset: Lsn, gap: Gap | null, plan: Plan | null, notice = ALTERED): CopiedState {
  return { name: "changing_schema", offset, gap, plan, notice, failure: null };
}

/** A table whose copy is newer than the others' that it is replayed with keeps its own offset. */
function later(a: Lsn, b: Lsn): Lsn {
  return a > b ? a : b;
}

function isNews(known: Problem | null, problem: Problem): boolean {
  return known?.message !== problem.message;
}

/** The first gap stands until the refresh, unless the next decides more: that it must not be refreshed, or park. */
function replacesGap(record: ExportRecord, next: Gap): boolean {
  const gap = gapOf(record.state);
  if (!gap) return true;
  if (next.cause === "loop") return gap.cause !== "loop" || isNews(gap.problem, next.problem);
  return next.cause === "overflow" && isArchive(record) && gap.cause !== "loop" && gap.cause !== "overflow";
}

function refreshed(record: ExportRecord, event: EventOf<"refreshed">): ExportRecord {
  const { baseline, offset, group, rows, keptRows, report } = event;
  const kept = record.kept && keptRows !== null;
  const keepsRows = kept || (keptRows ?? 0) > 0 || event.isArchive;
  const facts = { kept, keepsRows, savesRows: false, drift: 0, snapshotRecords: rows, lastRefresh: report, copy: null };
  return rebase(record, baseline, { name: "catching_up", offset, group }, facts);
}

/** No offset of the old slot means anything on the new. */
function recovered(record: ExportRecord, { position, ...found }: EventOf<"recovered">): ExportRecord {
  const savesRows = found.savesRows || record.savesRows || found.relationOid !== record.relationOid;
  const facts = { savesRows, relationOid: found.relationOid ?? record.relationOid, copy: null };
  if (record.baseline) {
    if (record.state.name === "dropped") return move(record, { ...record.state, offset: position }, facts);
    const isGone = found.relationOid === null;
    return move(record, isGone ? { name: "dropped", offset: position } : needingRefresh(position, RECOVERED), facts);
  }
  // A table that was to be kept has missed changes, so it is merged.
  const keeping = record.existingRows === "keep" && ({ existingRows: "merge", keepsRows: true } as const);
  return move(record, { name: "pending", offset: position, needs: "copy" }, { ...facts, ...keeping });
}

function beforeFirstCopy(record: UncopiedRecord, event: ExportEvent): ExportRecord | null {
  const { state } = record;
  const { offset } = state;
  if (event.type === "refreshed") return refreshed(record, event);
  if (event.type === "lost_changes")
    return replacesGap(record, event.gap) ? move(record, needingRefresh(offset, event.gap)) : null;
  if (state.name === "needs_refresh") return null;

  const joining = (at: Lsn): CopiedState => ({ name: "catching_up", offset: at, group: null });
  switch (event.type) {
    case "found_rows":
      return move(record, { ...state, needs: "merge" });
    case "copied": {
      const facts = { keepsRows: event.isArchive, savesRows: false, snapshotRecords: event.rows, copy: null };
      const next = event.isStandIn ? changing(event.offset, null, null) : joining(event.offset);
      return rebase(record, event.baseline, next, facts);
    }
    case "rows_kept":
      return rebase(record, event.baseline, joining(offset), {
        kept: true,
        keepsRows: true,
        savesRows: false,
        copy: null,
      });
    case "failed":
      return isNews(state.name === "failed" ? state.problem : null, event.problem)
        ? move(record, { name: "failed", offset, needs: state.needs, problem: event.problem })
        : null;
    default:
      return null;
  }
}

/** The states in which nothing is known against the baseline. */
function whileSound(record: CopiedRecord, event: ExportEvent, streamPosition: Lsn): ExportRecord | null {
  const { state } = record;
  const offset = offsetOf(state, streamPosition);
  const isStreaming = state.name === "streaming";
  switch (event.type) {
    case "drifted":
      return isStreaming ? move(record, state, { drift: record.drift + event.drift }) : null;
    case "left_stream":
      return state.name === "held" ? null : move(record, { name: "catching_up", offset, group: event.group });
    case "replayed": {
      const group = state.name === "catching_up" ? state.group : null;
      const next = { name: "catching_up", offset: later(offset, event.offset), group } as const;
      return isStreaming ? null : move(record, next, { drift: record.drift + event.drift });
    }
    case "joined":
      // A copy that is ahead of the stream would get changes that it already holds.
      if (isStreaming || offset > streamPosition) return null;
      return move(record, { name: "streaming" }, { drift: record.drift + event.drift });
    case "failed":
      if (event.work !== "apply" || !isNews(state.name === "held" ? state.problem : null, event.problem)) return null;
      return move(record, { name: "held", offset, problem: event.problem });
    case "lost_changes":
      return move(record, needingRefresh(offset, event.gap));
    case "altered":
      return move(record, changing(offset, null, null, event.notice));
    case "plan_changed":
      return move(record, changing(offset, null, event.plan));
    case "altered_harmlessly":
      return event.from === record.baseline ? rebase(record, event.baseline, state) : null;
    default:
      return null;
  }
}

type In<Name> = Extract<CopiedState, { name: Name }>;

function whileChanging(
  record: CopiedRecord,
  state: In<"changing_schema" | "awaiting_approval">,
  event: ExportEvent,
): ExportRecord | null {
  const { offset, gap, plan } = state;
  const isShown = state.name === "awaiting_approval";
  switch (event.type) {
    case "altered":
      return move(record, changing(offset, gap, null, event.notice));
    case "plan_changed":
      return move(record, changing(offset, gap, event.plan));
    case "proposed":
      if (isShown && state.approvalId === event.approvalId) return null;
      return move(record, { name: "awaiting_approval", offset, gap, plan: event.plan, approvalId: event.approvalId });
    case "approved":
      return isShown && state.approvalId === event.approvalId ? move(record, changing(offset, gap, plan)) : null;
    case "changed_in_place": {
      if (gap || event.from !== record.baseline) return null;
      const next = { name: "catching_up", offset: later(offset, event.offset), group: event.group } as const;
      return rebase(record, event.baseline, next, { drift: record.drift + event.drift });
    }
    case "refresh_ordered":
      return move(record, needingRefresh(offset, gap ?? event.gap, event.plan));
    case "lost_changes":
      if (!replacesGap(record, event.gap)) return null;
      if (event.gap.cause === "loop") return move(record, needingRefresh(offset, event.gap));
      // A plan to change it in place can no longer be kept to.
      return move(record, plan?.refreshReason ? { ...state, gap: event.gap } : changing(offset, event.gap, null));
    case "failed":
      if (event.work !== "schema_change" || isShown || !isNews(state.failure, event.problem)) return null;
      return move(record, { ...state, failure: event.problem });
    default:
      return null;
  }
}

function whileNeedingRefresh(
  record: CopiedRecord,
  state: In<"needs_refresh">,
  event: ExportEvent,
): ExportRecord | null {
  const { offset, gap, plan } = state;
  switch (event.type) {
    case "lost_changes":
      return replacesGap(record, event.gap) ? move(record, needingRefresh(offset, event.gap, plan)) : null;
    case "plan_changed":
      return gap.cause === "loop" ? null : move(record, changing(offset, gap, event.plan));
    case "failed": {
      // Some gaps tell the user what to do, or explain why the refresh fails.
      const saysMore =
        record.kept ||
        gap.cause === "loop" ||
        gap.problem.code === "undecodable_change" ||
        (gap.cause === "overflow" && isArchive(record));
      if (event.work !== "refresh" || saysMore || !isNews(state.failure, event.problem)) return null;
      return move(record, { ...state, failure: event.problem });
    }
    default:
      return null;
  }
}

function whileDropping(record: CopiedRecord, state: In<"dropping">, event: ExportEvent): ExportRecord | null {
  if (event.type === "lost_changes")
    return replacesGap(record, event.gap) ? move(record, { ...state, gap: event.gap }) : null;
  if (event.type !== "retired") return null;
  const offset = state.gap ? state.offset : later(state.offset, event.offset);
  const { keepsPlaceFor } = event;
  const dropped = { name: "dropped", offset, ...(keepsPlaceFor && { keepsPlaceFor }) } as const;
  return move(record, dropped, { drift: record.drift + event.drift });
}

/** Gives the record after the event, or null if its state does not take that event. */
export function transition(record: ExportRecord, event: ExportEvent, streamPosition: Lsn): ExportRecord | null {
  if (event.type === "recovered") return recovered(record, event);
  if (event.type === "copy_moved") return event.from === record.copy ? withCopy(record, event.to) : null;
  if (event.type === "copy_dropped") return record.copy && withCopy(record, null);
  if (!record.baseline) return beforeFirstCopy(record, event);

  const { state } = record;
  if (state.name === "dropped")
    return event.type === "left_place" && state.keepsPlaceFor
      ? move(record, { name: "dropped", offset: state.offset })
      : null;
  if (event.type === "drained") {
    if (state.name === "streaming" || !isBehind(record)) return null;
    return move(record, { ...state, offset: later(state.offset, event.offset) }, { drift: record.drift + event.drift });
  }
  if (state.name === "dropping") return whileDropping(record, state, event);
  if (event.type === "gone")
    return move(record, {
      name: "dropping",
      offset: offsetOf(state, streamPosition),
      gap: gapOf(state),
      goneAt: event.goneAt,
    });
  if (event.type === "refreshed") return state.name === "streaming" ? null : refreshed(record, event);
  if (event.type === "vacated_names")
    return event.from === record.baseline
      ? rebase(record, { ...event.from, destination: event.destination }, state)
      : null;

  if (state.name === "needs_refresh") return whileNeedingRefresh(record, state, event);
  if (state.name === "changing_schema" || state.name === "awaiting_approval")
    return whileChanging(record, state, event);
  return whileSound(record, event, streamPosition);
}
