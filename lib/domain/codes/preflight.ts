/** The codes of preflight's checks. */

export const PREFLIGHT = [
  { codes: ["name_taken"], cause: "A source has this name", remedy: "Choose another" },
  {
    codes: ["too_many_sources"],
    cause: "The [limit](limits.md) is reached",
    remedy: "Delete one, raise the store's `max_connections`, or run a second Tidemark",
  },
  {
    codes: ["upstream_connection", "primary_connection", "destination_connection"],
    cause: "The server was reached. If it was not, the check has one of [these codes](#connecting) instead",
    remedy: "None",
  },
  {
    codes: ["upstream_version", "destination_version"],
    cause:
      "The server is older than 12. A warning for [a minor version with a known fault, or an untested version](versions.md)",
    remedy: "Upgrade it, or verify with care",
  },
  {
    codes: ["pg_dump"],
    cause: "Warning: none is as new as both servers, and a cutover needs one",
    remedy: "Install it",
  },
  {
    codes: ["wal_level", "primary_wal_level"],
    cause: "It is not `logical`. From 19 on a primary needs only `replica`",
    remedy: "Set it, and restart the server",
  },
  {
    codes: ["replication_slots", "wal_senders"],
    cause: "Too few are free",
    remedy: "Raise `max_replication_slots` or `max_wal_senders`, and restart",
  },
  {
    codes: ["replication_role"],
    cause: "The role cannot open a replication connection",
    remedy: "Grant it `REPLICATION`, or the provider's replication role",
  },
  {
    codes: ["synchronous_standby"],
    cause:
      "`synchronous_standby_names` matches Tidemark. Under a `*`, a running source confirms no commit, and moves its slot every 15 s",
    remedy: "Name the real standbys there",
  },
  {
    codes: ["wal_bound"],
    cause: "Warning: nothing bounds the slot's WAL while Tidemark is down",
    remedy: "Set `max_slot_wal_keep_size`. On 12, watch the disk",
  },
  {
    codes: ["idle_slot_timeout"],
    cause: "Warning: a source that is stopped for long loses its slot",
    remedy: "Set `idle_replication_slot_timeout` to 0",
  },
  {
    codes: ["publication_privilege"],
    cause: "The role cannot create a publication",
    remedy: "Grant it `CREATE` on the database",
  },
  {
    codes: ["provider_schemas"],
    cause: "All tables are chosen, and a [hosted service's own](hosted-services.md) cannot be published",
    remedy: "Add the check's `exclude` to the source's",
  },
  {
    codes: ["table_ownership"],
    cause: "The role lacks the rights of a table's owner, so cannot publish it",
    remedy: "Run `fix`, connect as the owner, or name a `publication`",
  },
  { codes: ["table_privileges"], cause: "The role cannot read a table", remedy: "Grant it `SELECT`" },
  {
    codes: ["row_security", "destination_row_security"],
    cause: "A policy would hide rows from the role",
    remedy: "Give `BYPASSRLS` to a role that only Tidemark uses",
  },
  {
    codes: ["replica_identity"],
    cause: "Warning: a table will be append-only, by choice or because it cannot be given FULL",
    remedy: "Give it a key",
  },
  {
    codes: ["sequence_privileges", "destination_sequence_privileges"],
    cause: "Warning: the role cannot read, create or set a followed sequence",
    remedy: "Run the grants in `fix`",
  },
  {
    codes: ["destination_sequence_ownership"],
    cause: "Warning: the role cannot lock or alter a sequence there",
    remedy: "Let it inherit from the owner, or connect as the owner",
  },
  {
    codes: ["default_privileges"],
    cause: "Warning: the destination's default privileges reach other roles",
    remedy: "Grant access afterwards, or choose `keep` or `revoke`",
  },
  {
    codes: ["replication_loop"],
    cause:
      "A table's rows would [come back to where they began](tables.md#loops). Also the error of a table that joins later",
    remedy: "Replicate it one way only",
  },
  {
    codes: ["unlogged_table"],
    cause: "An unlogged table is not replicated, and only a cutover copies it. An error if it is listed by name",
    remedy: "`ALTER TABLE ... SET LOGGED`",
  },
  {
    codes: ["children_not_chosen"],
    cause: "Tables that inherit from a chosen one are not chosen",
    remedy: "Choose them, or their schemas",
  },
  {
    codes: ["table_count"],
    cause: "More tables than the limit. A warning for none",
    remedy: "Divide them among sources, or check the choice",
  },
  {
    codes: ["publication"],
    cause: "The named publication does not exist",
    remedy: "Create it, or leave `publication` out",
  },
  {
    codes: ["not_published"],
    cause: "It lacks a chosen table",
    remedy: "Add the table to it, or take it out of `EXCEPT`",
  },
  {
    codes: ["publication_operations"],
    cause: "Warning: it leaves out a kind of change",
    remedy: "Have it publish all four",
  },
  {
    codes: ["standby_version"],
    cause: "A standby upstream is older than 16",
    remedy: "Read from its primary, or upgrade",
  },
  {
    codes: ["standby_publication"],
    cause: "A standby upstream has no `primary_url` to make publications or a guard on",
    remedy: "Give `primary_url`, or name a `publication`",
  },
  {
    codes: ["primary_url"],
    cause: "It does not lead to that standby's primary",
    remedy: "Correct it, or leave it out",
  },
  {
    codes: ["standby_feedback", "standby_slot"],
    cause: "Warning: a vacuum on the primary can invalidate the source's slot",
    remedy: "Use feedback with a physical slot, or the [horizon guard](horizons.md#the-horizon-guard)",
  },
  {
    codes: ["horizon_guard"],
    cause: "Warning: the guard cannot connect, or has no free slot",
    remedy: "Allow replication connections to the primary, and free a slot",
  },
  {
    codes: ["standby_snapshot"],
    cause: "Warning: the role cannot wake an idle primary",
    remedy: "Grant it `pg_log_standby_snapshot()`",
  },
  {
    codes: ["destination_is_upstream"],
    cause: "Both are one database",
    remedy: "Choose another. It may be on the same server",
  },
  {
    codes: ["destination_writable"],
    cause: "The destination is a standby, or read-only",
    remedy: "Give a primary, or lift `default_transaction_read_only`",
  },
  {
    codes: ["destination_database_privilege", "destination_privileges", "progress_schema"],
    cause: "The role cannot create or write what it must",
    remedy: "Run the grants in `fix`",
  },
  {
    codes: ["destination_name_taken"],
    cause: "A view, index or sequence there has a table's name",
    remedy: "Rename or drop it",
  },
  { codes: ["destination_mismatch"], cause: "A table there does not fit the upstream's", remedy: "Alter or drop it" },
  {
    codes: ["existing_rows"],
    cause: "A table there holds rows. A warning where the role cannot read it yet",
    remedy: "Empty it, or set `existing_rows` to `merge` or `keep`",
  },
  {
    codes: ["extensions"],
    cause: "The destination lacks an extension, or the role cannot create it",
    remedy: "Install and create it there",
  },
  {
    codes: ["locale"],
    cause: "The two databases have different locales. It also blocks a cutover",
    remedy: "Create the database that the SQL shows and use it as the destination, or set `allow_locale_change`",
  },
  {
    codes: ["superuser_objects"],
    cause: "The tables use an operator class, a base type, or a function in C or another untrusted language",
    remedy: "Have a superuser run the SQL in the destination, or create them as `pg_dump` prints them",
  },
  {
    codes: ["cannot_refuse_writes"],
    cause: "The destination cannot be kept read-only, for `destination_writes` or a cutover with `pgbouncer`",
    remedy: "Follow the hint: the role must own the database and be able to end its sessions",
  },
  {
    codes: ["cutover_gap"],
    cause: "A cutover has parted the two databases, and `keep` would skip all that was written since",
    remedy: "Use `merge`",
  },
  {
    codes: ["invalid_rule"],
    cause:
      "A [rule](rules.md) cannot work, as for a column that is unknown or in the key. It also holds a table that has ceased to fit its rule",
    remedy: "Change the rule",
  },
  {
    codes: ["row_filter"],
    cause: "PostgreSQL rejects a `where`, or it would make upstream writes fail",
    remedy: "Change the filter, or remove the cause that is named",
  },
  {
    codes: ["rule_leaves_out"],
    cause: "Constraints, indexes or generated columns no longer fit a table under its rule",
    remedy: "None",
  },
  { codes: ["pattern_unused"], cause: "A pattern of `exclude` matches no table now", remedy: "Check its spelling" },
] as const;
