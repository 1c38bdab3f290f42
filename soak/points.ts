/** The named points: each lies in a window where a crash leaves something half done. */
import { ACKNOWLEDGEMENT, END_OF_COPY, type Tripwire } from "./proxy";
import type { SideName, Trial } from "./trial";

export interface Point extends Tripwire {
  name: string;
  side: SideName;
  /** Makes the worker come this way. */
  provoke?: (trial: Trial) => Promise<unknown>;
}

type Place = Omit<Point, "provoke">;

function aroundCommit(name: string, side: SideName, within: RegExp): Place[] {
  return (["before", "after"] as const).map((when) => ({
    name: `${name}.${when}_commit`,
    side,
    at: /^COMMIT$/,
    within,
    when,
  }));
}

function provokedBy(provoke: Point["provoke"], places: Place[]): Point[] {
  return places.map((place) => ({ ...place, provoke }));
}

/** Ends the session, and has the next start more than a segment of WAL behind. */
function fallBehind({ upstream }: Trial): Promise<void> {
  const nextSegment = "SELECT pg_logical_emit_message(false, 'soak', ''), pg_switch_wal()";
  return upstream.proxy.outage(() => upstream.administer(nextSegment, nextSegment));
}

const TEMPORARY_SLOT = /^CREATE_REPLICATION_SLOT .* TEMPORARY LOGICAL/;
const COPIES_RANGE = /^COPY .*_tidemark_load_/;
const WRITES_TALLY = /(UPDATE|INSERT INTO|MERGE INTO) (ONLY )?"?bank"?\."?tally/;

/** The fence, at the end of a transaction that has applied a transfer. */
export const APPLY_FENCE: Tripwire = { at: /tidemark\.advance\(/, within: WRITES_TALLY, when: "before" };

/** A source passes these once, as it gets its slot. */
export const OPENING_POINTS: Point[] = [
  { name: "generation.publication_made", side: "upstream", at: /CREATE PUBLICATION/, when: "after" },
  { name: "generation.slot_made", side: "upstream", at: /^CREATE_REPLICATION_SLOT \S+ LOGICAL/, when: "after" },
  ...aroundCommit("generation", "destination", /SET generation/),
];

export const RUNNING_POINTS: Point[] = [
  { name: "apply.rows_written", side: "destination", at: WRITES_TALLY, when: "after" },
  ...aroundCommit("apply", "destination", WRITES_TALLY),
  { name: "apply.before_acknowledgement", side: "upstream", at: ACKNOWLEDGEMENT, when: "before" },

  ...provokedBy(fallBehind, [
    { name: "attach.epoch_taken", side: "destination", at: /^INSERT INTO tidemark\.sources/, when: "after" },
    { name: "backlog.read_in_bulk", side: "upstream", at: /pg_logical_slot_get_binary_changes/, when: "after" },
  ]),
  ...provokedBy(
    (trial) => trial.addAgain("bank.tally"),
    [
      ...aroundCommit("snapshot.publish", "upstream", /ALTER PUBLICATION .* ADD /),
      { name: "snapshot.slot_made", side: "upstream", at: TEMPORARY_SLOT, when: "after" },
      { name: "snapshot.table_locked", side: "upstream", at: /^LOCK TABLE .*tally/, when: "after" },
      { name: "snapshot.copying", side: "destination", at: END_OF_COPY, within: /^COPY .*tally/, when: "before" },
      ...aroundCommit("snapshot", "destination", /CREATE TABLE .*tally/),
    ],
  ),
  ...provokedBy(
    (trial) => trial.addAgain("bank.accounts"),
    [
      { name: "snapshot.between_ranges", side: "destination", at: COPIES_RANGE, within: COPIES_RANGE, when: "before" },
      ...aroundCommit("snapshot.hide", "destination", /accounts"? RENAME TO "?_tidemark_load_/),
      ...aroundCommit("snapshot.reveal", "destination", /_tidemark_load_\S+ RENAME TO "?accounts/),
    ],
  ),
  ...provokedBy(
    (trial) => trial.holdBack("bank.entries"),
    [
      { name: "parking.table_found_locked", side: "destination", at: /^ROLLBACK$/, within: /entries/, when: "after" },
      ...aroundCommit("parking", "destination", /INSERT INTO tidemark\.parked/),
      ...aroundCommit("parking.replay", "destination", /DELETE FROM tidemark\.parked/),
    ],
  ),
  ...provokedBy(
    (trial) => trial.refresh(["bank.entries", "bank.tally"]),
    [
      { name: "refresh.slot_made", side: "upstream", at: TEMPORARY_SLOT, when: "after" },
      { name: "refresh.copying", side: "destination", at: END_OF_COPY, within: /^COPY .*staging_/, when: "before" },
      { name: "refresh.staged", side: "destination", at: /^ANALYZE .*staging_/, when: "after" },
      { name: "refresh.left_stream", side: "destination", at: /^LOCK TABLE .*entries/, when: "before" },
      ...aroundCommit("refresh.merge", "destination", /CREATE UNLOGGED TABLE .*difference_/),
      { name: "refresh.before_cleanup", side: "destination", at: /^DROP TABLE [^;]*staging_[^;]*$/, when: "before" },
    ],
  ),
];

const SEAL = /^UPDATE tidemark\.sources SET epoch/;

/** In the order in which a cutover passes them. */
export const CUTOVER_POINTS: Point[] = [
  { name: "cutover.schema_prepared", side: "destination", at: /^SET LOCAL [^]*CREATE VIEW/, when: "after" },
  ...aroundCommit("cutover.stop_writers", "upstream", /SET default_transaction_read_only/),
  { name: "cutover.before_seal", side: "destination", at: SEAL, when: "before" },
  { name: "cutover.after_seal", side: "destination", at: SEAL, when: "after" },
  { name: "cutover.sequences_released", side: "destination", at: /^SELECT tidemark.release_seq/, when: "after" },
  { name: "cutover.key_added", side: "destination", at: /^SET LOCAL [^]*FOREIGN KEY/, when: "after" },
  { name: "cutover.before_validation", side: "destination", at: /VALIDATE CONSTRAINT/, when: "before" },
];
