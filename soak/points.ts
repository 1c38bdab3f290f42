/** The named points: each lies in a window where a crash leaves something half done. */
import { ACKNOWLEDGEMENT, END_OF_COPY, type Tripwire } from "./proxy";
import type { SideName, Trial } from "./trial";

export interface Point extends Tripwire {
  name: string;
  side: SideName | "pooler";
  /** The worker that comes this way is that of the reverse source. */
  isReverse?: boolean;
  /** Makes the worker come this way. */
  provoke?: (trial: Trial) => Promise<unknown>;
}

type Place = Omit<Point, "provoke">;

const COMMIT = /(^|;)\s*COMMIT;?\s*$/;

function aroundCommit(name: string, side: SideName, within: RegExp): Place[] {
  return (["before", "after"] as const).map((when) => ({
    name: `${name}.${when}_commit`,
    side,
    at: COMMIT,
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
      ...aroundCommit("snapshot.range", "destination", COPIES_RANGE),
      ...aroundCommit("snapshot.index", "destination", /_tidemark_load_\S+ ADD CONSTRAINT/),
      ...aroundCommit("snapshot.hide", "destination", /accounts"? RENAME TO "?_tidemark_load_/),
      ...aroundCommit("snapshot.reveal", "destination", /_tidemark_load_\S+ RENAME TO "?accounts/),
    ],
  ),
  ...provokedBy(
    (trial) => trial.inSlices(() => trial.addAgain("bank.accounts")),
    [
      ...aroundCommit("slice", "destination", /^UPDATE tidemark\.copies SET token/),
      ...aroundCommit("slice.key_notes", "destination", /INSERT INTO tidemark\.key_notes/),
      { name: "slice.key_index_built", side: "destination", at: /^CREATE INDEX "tidemark_keys_/, when: "after" },
      ...aroundCommit("slice.mend", "destination", /^DELETE FROM ONLY \S*_tidemark_load_/),
      ...aroundCommit("slice.whole", "destination", /^DROP INDEX IF EXISTS \S*tidemark_keys_/),
    ],
  ),
  ...provokedBy(
    (trial) =>
      trial.inSlices(() => trial.tableChoice.runExclusive(() => trial.refresh(["bank.accounts", "bank.tally"]))),
    [
      ...aroundCommit("refresh.range", "destination", /^UPDATE tidemark\.copies SET progress/),
      ...aroundCommit("refresh.mend", "destination", /^DELETE FROM ONLY \S*staging_/),
      ...aroundCommit("refresh.replay", "destination", /^UPDATE ONLY \S*staging_/),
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

const SEAL = /UPDATE tidemark\.sources SET epoch = \$2/;
const MAKES_READ_ONLY = /ALTER DATABASE \S+ SET default_transaction_read_only/;
const ALLOWS_WRITES = /UPDATE tidemark\.write_refusals SET previous = NULL/;
const LIFTS = /INSERT INTO tidemark\.lifted/;
const ADDS_KEY = /ADD CONSTRAINT "?entries_account_fkey/;
const VALIDATES_KEY = /VALIDATE CONSTRAINT "?entries_account_fkey/;

/** A cutover tries its DDL out beforehand, and one that gives up also lifts a read-only setting. */
function onceSealed(places: Place[]): Place[] {
  return places.map((place) => ({ ...place, since: SEAL }));
}

function aroundCommand(leg: string, command: "PAUSE" | "RELOAD" | "RESUME"): Place[] {
  return (["before", "after"] as const).map((when) => ({
    name: `${leg}.${when}_${command.toLowerCase()}`,
    side: "pooler",
    at: new RegExp(`\\b${command}\\b`),
    when,
  }));
}

function ofReverseSource(places: Place[]): Point[] {
  return places.map((place) => ({ ...place, isReverse: true }));
}

/** In the order in which a plain cutover passes them. */
export const CUTOVER_POINTS: Point[] = [
  { name: "cutover.schema_prepared", side: "destination", at: /^SET LOCAL [^]*CREATE VIEW/, when: "after" },
  ...aroundCommit("cutover.stop_writers", "upstream", MAKES_READ_ONLY),
  { name: "cutover.before_seal", side: "destination", at: SEAL, when: "before" },
  { name: "cutover.after_seal", side: "destination", at: SEAL, when: "after" },
  ...onceSealed([
    { name: "cutover.sequences_released", side: "destination", at: /SELECT tidemark.release_seq/, when: "after" },
    { name: "cutover.key_added", side: "destination", at: ADDS_KEY, when: "after" },
    { name: "cutover.before_validation", side: "destination", at: VALIDATES_KEY, when: "before" },
  ]),
];

/** Of a cutover through PgBouncer with a way back, until its reverse source streams. */
export const MOVE_POINTS: Point[] = [
  ...aroundCommit("move.refuse_writes", "destination", MAKES_READ_ONLY),
  { name: "move.publication_made", side: "destination", at: /CREATE PUBLICATION/, when: "after" },
  { name: "move.slot_made", side: "destination", at: /CREATE_REPLICATION_SLOT \S+ LOGICAL/, when: "after" },
  { name: "move.progress_made", side: "upstream", at: /INSERT INTO tidemark\.sources/, when: "after" },
  ...aroundCommit("move.publish", "destination", /ALTER PUBLICATION .* ADD /),
  ...aroundCommit("move.save_tables", "upstream", /DELETE FROM tidemark\.exports/),
  ...aroundCommand("move", "PAUSE"),
  { name: "move.writers_stopped", side: "upstream", at: COMMIT, within: MAKES_READ_ONLY, when: "after" },
  ...aroundCommand("move", "RELOAD"),
  { name: "move.reload_unconfirmed", side: "pooler", at: /SHOW DATABASES/, since: /\bRELOAD\b/, when: "before" },
  { name: "move.after_seal", side: "destination", at: SEAL, when: "after" },
  ...onceSealed(aroundCommit("move.allow_writes", "destination", ALLOWS_WRITES)),
  ...aroundCommand("move", "RESUME"),
  ...ofReverseSource([
    ...aroundCommit("reverse.lift", "upstream", LIFTS),
    ...aroundCommit("reverse.start", "upstream", /tidemark\.advance\(/).map((place) => ({ ...place, since: LIFTS })),
  ]),
];

/** Of the reverse source's cutover, which writes to the trial's upstream. */
export const RETURN_POINTS: Point[] = ofReverseSource([
  { name: "return.after_pause", side: "pooler", at: /\bPAUSE\b/, when: "after" },
  { name: "return.after_reload", side: "pooler", at: /\bRELOAD\b/, when: "after" },
  ...onceSealed([
    { name: "return.trigger_enabled", side: "upstream", at: /ENABLE TRIGGER "?stamped/, when: "after" },
    { name: "return.key_added", side: "upstream", at: ADDS_KEY, when: "after" },
    ...aroundCommit("return.allow_writes", "upstream", ALLOWS_WRITES),
    { name: "return.before_validation", side: "upstream", at: VALIDATES_KEY, when: "before" },
  ]),
]);
