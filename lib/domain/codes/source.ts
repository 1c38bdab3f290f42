/** The codes that a source shows. */

export const SOURCE_FAILED = [
  {
    codes: ["upstream_refused", "primary_refused", "destination_refused"],
    cause: "The server turns the login down",
    remedy: "Correct the connection string, role or `pg_hba.conf`, and resume",
  },
  {
    codes: ["secret_key_wrong"],
    cause: "The connection strings were encrypted with another key",
    remedy: "Restore the key, or give all of them again",
  },
  {
    codes: ["destination_format_newer"],
    cause: "A [newer release](upgrades.md) wrote the destination's schema `tidemark`",
    remedy: "Run that release",
  },
  {
    codes: ["destination_format_older"],
    cause: "The destination's schema `tidemark` is [older than any release](upgrades.md)",
    remedy: 'Delete the source with force, drop that schema, and create the source again with `existing_rows: "merge"`',
  },
  { codes: ["replica_promoted", "primary_demoted"], cause: "The upstream changed its role", remedy: "Recover" },
  {
    codes: ["timeline_changed"],
    cause: "The upstream is on another timeline, and the source cannot follow unasked",
    remedy: "Recover",
  },
  {
    codes: ["upstream_replaced"],
    cause: "The upstream is another cluster or database, or was restored",
    remedy: "Correct the address, or recover",
  },
  {
    codes: ["wal_limit"],
    cause: "It was stopped, passed [`wal_bytes_max`](recovery.md#the-wal-limit) and gave up its slot",
    remedy: "Recover",
  },
  {
    codes: ["destination_rewound"],
    cause: "The destination was restored, or is another database",
    remedy: "Correct the address, or recover",
  },
  {
    codes: ["slot_missing", "slot_invalidated", "slot_ahead"],
    cause: "The slot is gone, was given up by the server, or was moved",
    remedy: "Recover",
  },
  { codes: ["publication_dropped"], cause: "A publication was dropped, made again or renamed", remedy: "Recover" },
  {
    codes: ["decoding_failed"],
    cause: "The upstream fails on a transaction before it names it, as when a row filter divides by zero",
    remedy: "Remove the cause, drop the slot and recover",
  },
] as const;

export const SOURCE_STALLED = [
  {
    codes: ["upstream_unreachable", "primary_unreachable", "destination_unreachable"],
    cause: "The server is down or out of reach",
    remedy: "Bring it back",
  },
  {
    codes: ["connection_silent"],
    cause: "A connection stayed open, but nothing got through",
    remedy: "If it repeats, check firewalls and proxies",
  },
  {
    codes: ["interrupted"],
    cause: "A server ended the work, as for a full disk or a restart",
    remedy: "Mend what the message names",
  },
  {
    codes: ["upstream_moved"],
    cause: "The address led to another server, or the server restarted",
    remedy: "If it repeats, give an address of one server",
  },
  {
    codes: ["position_unknown"],
    cause: "The upstream has replayed nothing yet, or has just left recovery",
    remedy: "Wait",
  },
  {
    codes: ["standby_behind"],
    cause: "The standby has not replayed all that the destination holds",
    remedy: "Let it catch up",
  },
  {
    codes: ["halted"],
    cause: 'A table is held under `on_table_trouble: "halt"`, or an archive has reached `parked_bytes_max`',
    remedy: "Mend that table's error",
  },
  { codes: ["worker_crashed"], cause: "The worker ended unexpectedly", remedy: "If it repeats, read the log" },
  {
    codes: ["internal_error"],
    cause:
      "A bug in Tidemark. The worker's log has the stack. It can also be a table's or a job's error. The work is tried three times",
    remedy: "Report it, with that stack. Pause and resume the source to try again",
  },
  {
    codes: ["worker_silent"],
    cause: "No worker has reported, so the figures are old",
    remedy: "Check that one runs and can reach the store",
  },
  {
    codes: ["worker_pod_trouble"],
    cause: "Under [Kubernetes](several-machines.md#kubernetes), the worker's pod does not run",
    remedy: "Mend what the message names",
  },
  { codes: ["launcher_failed"], cause: "The Kubernetes API refused a request", remedy: "Mend what the message names" },
] as const;

export const SOURCE_WARNINGS = [
  { codes: ["tables_stopped"], cause: "Some tables take no changes", remedy: "Read their errors" },
  {
    codes: ["unlogged_tables"],
    cause: "Unlogged tables are not replicated, and only a cutover copies them",
    remedy: "`ALTER TABLE ... SET LOGGED`",
  },
  {
    codes: ["publishing_delayed"],
    cause: "A table's replica identity or its place in the publications could not be changed",
    remedy: "End the transaction that locks it",
  },
  {
    codes: ["rows_saved"],
    cause: "Tidemark has [saved rows](recovery.md#saved-rows) that the upstream may no longer have",
    remedy: "Read them, then discard them",
  },
  {
    codes: ["waiting_for_standby"],
    cause: "A standby in `synchronized_standby_slots` is not connected",
    remedy: "Start it, or take it out of the setting",
  },
  {
    codes: ["upstream_silent"],
    cause: "The upstream has not answered for 5 s, so the lag is not known",
    remedy: "Check its load and the network",
  },
  {
    codes: ["standby_cut_off"],
    cause: "The standby is not connected to its primary",
    remedy: "Read the standby's log",
  },
  {
    codes: ["standby_lagging"],
    cause: "The standby is far behind its primary",
    remedy: "Check its network, apply delay and long queries",
  },
  { codes: ["replay_paused"], cause: "Replay is paused on the standby", remedy: "`SELECT pg_wal_replay_resume()`" },
  {
    codes: ["primary_unavailable"],
    cause: "The server at `primary_url` does not answer as the primary",
    remedy: "Bring it back, or change `primary_url`",
  },
  {
    codes: ["horizon_guard_down"],
    cause: "The guard cannot work on the primary",
    remedy: "Mend what the message names",
  },
  {
    codes: ["horizon_guard_slotless"],
    cause: "The primary has no free slot for the guard",
    remedy: "Drop a slot, or raise `max_replication_slots`",
  },
  {
    codes: ["sequences_behind"],
    cause: "A sequence is locked, or cannot be read or set",
    remedy: "End that transaction, or grant what is missing",
  },
  {
    codes: ["sequences_released"],
    cause: "Locked sequences were released in the destination",
    remedy: "To lock them again, set `sequences` to `follow`, then `locked`",
  },
  {
    codes: ["worker_replaced"],
    cause: "A worker did not renew its lease, and another took over",
    remedy: "Find out why it or its machine stopped",
  },
  {
    codes: ["not_linked"],
    cause: "A table in the destination could not be made to inherit from its parent",
    remedy: "Make their columns, checks and owner agree there, and run `ALTER TABLE ... INHERIT`",
  },
  {
    codes: ["readers_left_behind"],
    cause: "Objects of yours still read the copy of a [replaced table](readers.md#replaced-tables)",
    remedy: "Define them again, on the new table",
  },
  {
    codes: ["generated_may_differ"],
    cause: "Something that a stored generated column may use was redefined",
    remedy: "Verify the table, and [compute the column again](schema-changes.md#stored-generated-columns)",
  },
  {
    codes: ["time_zone_unknown"],
    cause: "The destination's server does not know the upstream's time zone, so expressions run in UTC",
    remedy: "Install the zone's data, then pause and resume the source",
  },
  {
    codes: ["thinning_failed"],
    cause: "Old chart samples could not be thinned",
    remedy: "Check the store's disk and log",
  },
  {
    codes: ["offset_regressed"],
    cause: "An offset went back, which is a bug in Tidemark",
    remedy: "Verify the source, and report it",
  },
] as const;
