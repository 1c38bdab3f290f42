/** The codes with which a job ends. */

export const JOBS = [
  { codes: ["cancelled"], cause: "The job was cancelled, or a cutover took its place", remedy: "Start it again" },
  {
    codes: ["preview_unavailable"],
    cause: "The two tables have different columns or types. The message has the DDL that a refresh would run",
    remedy: "Refresh without a preview",
  },
  { codes: ["verify_differs"], cause: "A verification found tables that differ", remedy: "Refresh them" },
  {
    codes: ["table_busy", "snapshot_delayed"],
    cause: "The table or the stream never came to rest for a comparison",
    remedy: "Verify again once it has caught up",
  },
  { codes: ["table_not_ready"], cause: "A cutover found a table that is not streaming", remedy: "Mend or remove it" },
  { codes: ["tables_differ"], cause: "A cutover found tables that differ", remedy: "Refresh them, and start again" },
  {
    codes: ["writers_active"],
    cause: "The upstream is still written to",
    remedy: "Stop the application, or use `stop_writers`",
  },
  {
    codes: ["cannot_stop_writers"],
    cause: "The role cannot make the upstream read-only, or end its sessions",
    remedy: "Grant what the hint names, or stop them yourself",
  },
  {
    codes: ["dump_failed"],
    cause: "The upstream's schema could not be dumped. A verification has it in `schema.error`",
    remedy: "Mend what the message names",
  },
  {
    codes: ["not_carried", "schema_rejected"],
    cause:
      "Something that [is not carried](#what-a-cutover-did-not-carry) blocks: for `schema_rejected`, an object that the destination refused",
    remedy: "Mend it and start again, or `accept` its code",
  },
  {
    codes: ["nothing_copied"],
    cause: "The upstream is lost, and the destination has no table of the source",
    remedy: "Check the destination's address",
  },
  {
    codes: ["cutover_committed"],
    cause: "Replication has ended, so the cutover cannot be cancelled",
    remedy: "Let it finish",
  },
  {
    codes: ["upstream_written"],
    cause: "The upstream was written to after the cutover",
    remedy: "Point every client at the destination, and carry those writes over",
  },
  {
    codes: ["upstream_unwatched"],
    cause: "The upstream cannot be watched for such writes",
    remedy: "If it is gone for good, delete the source with force",
  },
  {
    codes: ["lag_too_large"],
    cause: "The source stayed too far behind for the pause to begin",
    remedy: "Start again when less is written",
  },
  {
    codes: ["source_has_rules"],
    cause: "A source with `table_rules` or `destination_schemas` cannot be cut over",
    remedy: "Remove them, or move with another source",
  },
  {
    codes: ["pause_too_long"],
    cause: "The pause reached `pause_seconds_max`, and was undone",
    remedy: "End long transactions, or raise the limit",
  },
  {
    codes: ["pgbouncer_unusable"],
    cause: "A PgBouncer cannot be reached or paused, or does not lead to the upstream",
    remedy: "Mend what the message names",
  },
  {
    codes: ["pgbouncer_not_moved"],
    cause: "After RELOAD no PgBouncer led to the destination, so the pause was undone",
    remedy: "Edit its file, do not reload it, and start again",
  },
  {
    codes: ["pgbouncer_paused"],
    cause: "A PgBouncer stays paused, since it does not lead to the database that takes writes",
    remedy: "Edit its file. Tidemark resumes it",
  },
  {
    codes: ["way_back_left"],
    cause: "The slot or the progress of a way back that was given up could not be removed yet",
    remedy: "Make both servers reachable. Tidemark tries again",
  },
  {
    codes: ["upstream_read_only"],
    cause: "A cutover was given up, and the upstream could not be made writable yet",
    remedy: "Make it reachable. Tidemark tries again",
  },
] as const;
