/** The codes that a table shows. */

export const TABLE_STOPPED = [
  { codes: ["table_locked"], cause: "A session holds a lock on the table or a row", remedy: "End its transaction" },
  {
    codes: ["conflict"],
    cause: "A deadlock, serialization failure or cancellation",
    remedy: "None: it is tried again",
  },
  {
    codes: ["permission_denied"],
    cause: "The role lacks a privilege. It fails the source if it is not one table's",
    remedy: "Grant it, and resume a failed source",
  },
  {
    codes: ["constraint_violated"],
    cause: "A row breaks a constraint of the destination",
    remedy: "Relax it, or refresh the table if a stray row is in the way",
  },
  {
    codes: ["value_rejected"],
    cause: "A value does not fit the destination's type or [encoding](limits.md#bytes-that-cannot-be-converted)",
    remedy: "Change the type, or correct the value upstream and refresh",
  },
  {
    codes: ["value_too_large"],
    cause: "A row is past [a limit of PostgreSQL](limits.md#large-values)",
    remedy: "Shorten or delete the value upstream, and refresh",
  },
  {
    codes: ["change_too_large"],
    cause: "A change is larger than the stream carries",
    remedy: "None: the table is refreshed",
  },
  {
    codes: ["undecodable_change"],
    cause: "The upstream cannot send a transaction that wrote the table",
    remedy: "The table is refreshed. If that fails, correct the value upstream",
  },
  {
    codes: ["incomplete_change"],
    cause: "The upstream sent too little to place a change",
    remedy: "The table is refreshed. `REPLICA IDENTITY FULL` prevents it",
  },
  {
    codes: ["parked_limit"],
    cause: "Parked changes passed `parked_bytes_max`",
    remedy: "Mend the table's earlier error, or raise the limit and refresh",
  },
  {
    codes: ["publication_changed"],
    cause: "The table was unpublished, is published differently, or may have been unlogged",
    remedy: "It is refreshed. A publication of your own must have it",
  },
  {
    codes: ["identity_changed"],
    cause: "Tidemark gave the table `REPLICA IDENTITY FULL`, or took that back",
    remedy: "None: the table is refreshed",
  },
  {
    codes: ["table_unpublished"],
    cause: "Your publication lacks the table",
    remedy: "Add it there, or remove it from the source",
  },
  {
    codes: ["partition_identity"],
    cause: "A partition identifies its rows otherwise than its root",
    remedy: "Give all the same key, or `REPLICA IDENTITY FULL`",
  },
  { codes: ["recovering"], cause: "The source was recovered onto a new slot", remedy: "None: the table is refreshed" },
  {
    codes: ["schema_changed"],
    cause: "The table was altered upstream",
    remedy: 'None, or approve it under `schema_changes: "hold"`',
  },
  {
    codes: ["rule_changed"],
    cause: "The table's rule changed, or its columns did in a way that leaves their masks in doubt",
    remedy: "None. Tidemark refreshes it",
  },
  {
    codes: ["plan_changed"],
    cause:
      "What would run for a schema change is no longer what was approved, so nothing ran; the change is shown again for approval",
    remedy: "Read it, and approve it again",
  },
  {
    codes: ["cannot_create", "cannot_reshape"],
    cause: "The destination refused a definition or a change of it",
    remedy: "Create, grant or drop what the message names",
  },
  {
    codes: ["table_dropped"],
    cause: "The table was dropped upstream",
    remedy: "Remove it from the source. Its rows stay",
  },
  { codes: ["destination_missing"], cause: "The table was dropped in the destination", remedy: "Refresh it" },
  { codes: ["destination_misfit"], cause: "The destination's table no longer fits", remedy: "Alter it to match" },
  {
    codes: ["destination_triggers"],
    cause: "Triggers or foreign keys there would act on replicated rows. Also a preflight check",
    remedy: "Disable them, or grant `SET` on `session_replication_role`",
  },
  {
    codes: ["destination_not_empty"],
    cause: "The destination's table already holds rows",
    remedy: "Empty it, or refresh it",
  },
  {
    codes: ["table_owned"],
    cause: "Another source writes to that table. Also a preflight check",
    remedy: "Remove it from one of them",
  },
  {
    codes: ["table_error"],
    cause: "Any other error of the table's statements",
    remedy: "Mend what the message names, or refresh",
  },
] as const;

export const TABLE_WARNINGS = [
  {
    codes: ["append_only"],
    cause:
      "Its [updates and deletes are not published](keyless-tables.md#append-only-tables). After a cutover with the upstream lost, they are missing",
    remedy: "Give it a key",
  },
  {
    codes: ["drift"],
    cause: "A change found no row, or a row in its way",
    remedy: "Stop other writers, and refresh it",
  },
  {
    codes: ["new_columns"],
    cause: "Columns that are newer than the table's rule are left out",
    remedy: "Name them in the rule",
  },
  {
    codes: ["waiting_for_transactions"],
    cause: "A snapshot, verification or cutover waits for open upstream transactions",
    remedy: "End those that the message names",
  },
  {
    codes: ["waiting_for_replay"],
    cause: "A snapshot waits for the standby to catch up",
    remedy: "Check that it replays",
  },
  {
    codes: ["waiting_for_slot"],
    cause:
      "A snapshot needs a slot and a WAL sender. The upstream has none free, or only its last and the snapshot would have to wait",
    remedy: "Free one, or raise `max_replication_slots` or `max_wal_senders`",
  },
  {
    codes: ["waiting_for_readers"],
    cause: "A copied table waits for older transactions in the destination",
    remedy: "End them",
  },
  {
    codes: ["waiting_for_table", "waiting_for_named_table", "waiting_for_relatives", "name_in_use"],
    cause: "It needs another table to be copied or changed first",
    remedy: "Mend that table if it has an error",
  },
  {
    codes: ["waiting_for_successor"],
    cause: "Its copy keeps its former name until the [new table of that name](readers.md#replaced-tables) is whole",
    remedy: "Mend that table if it has an error",
  },
  { codes: ["copy_yielded"], cause: "The copy gave way to a lock upstream", remedy: "None: it [goes on](copies.md)" },
  { codes: ["snapshot_lost"], cause: "The upstream gave up the snapshot", remedy: "None: it goes on" },
  {
    codes: ["snapshot_expired"],
    cause: "A step did not end within `snapshot_seconds_max`",
    remedy: "None, unless it repeats: then raise that limit",
  },
  {
    codes: ["copy_restarted"],
    cause: "The work of a table's copy [could not be kept](copies.md#what-starts-again)",
    remedy: "None: it starts again",
  },
  {
    codes: ["copy_stalled"],
    cause: "A copy is interrupted again and again, and gets no further",
    remedy: "Remove the cause that the message names",
  },
  {
    codes: ["table_changed"],
    cause: "The table was altered or rewritten while it was read",
    remedy: "None for a copy. Ask for a verification again",
  },
] as const;
