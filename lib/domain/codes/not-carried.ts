/** The codes of a cutover's `not_carried`. */

export const BLOCKING = [
  {
    codes: ["children_not_chosen"],
    cause: "A table has rows in inheriting tables that are not replicated",
    remedy: "`tidemark add` those tables",
  },
  {
    codes: ["unlogged_rows"],
    cause:
      "An unlogged table cannot be read or written, the destination's has rows of its own or refuses a row, or the upstream is lost",
    remedy: "Run the SQL, or follow the remedy",
  },
  {
    codes: ["large_objects"],
    cause: "One cannot be read or copied, the destination has another with its OID, or the upstream is lost",
    remedy: "Run the SQL, or follow the remedy",
  },
  {
    codes: ["extension_data"],
    cause:
      "Your data in an extension's table or sequence cannot be read or written or is too large, the destination has other rows there, or the upstream is lost",
    remedy: "Run the SQL, or follow the remedy",
  },
  {
    codes: ["extension_jobs"],
    cause: "The role may not switch pg_cron's jobs on",
    remedy: "Run the SQL as a superuser. If you accept it, the finished job gives the SQL that switches them on",
  },
  {
    codes: ["extension_version"],
    cause: "The destination has an older version of an extension. It does not block where its server has no newer one",
    remedy: "Run the SQL",
  },
  {
    codes: ["database_settings", "database_grants"],
    cause:
      "The role may not change a setting or privilege of the destination's database, or the setting preloads a library",
    remedy: "Run the SQL as a superuser",
  },
  {
    codes: ["missing_role"],
    cause: "The destination lacks a role",
    remedy: "Create it. The next cutover grants the rest",
  },
  {
    codes: ["owners"],
    cause: "Tidemark's role is no member of an owner",
    remedy: "Grant it, or accept and run the SQL that the finished job gives",
  },
  {
    codes: ["access_withheld"],
    cause: "A restrictive policy or an owner is not carried, so a grant would show hidden rows",
    remedy: "Run the SQL of the item about that policy or owner",
  },
  { codes: ["user_mapping"], cause: "It holds a password", remedy: "Put the values into the SQL, and run it" },
  {
    codes: ["differs"],
    cause:
      "A column's type or expression or a partition key differs, or an object cannot be replaced while others need it",
    remedy: "Run the SQL",
  },
  {
    codes: ["only_in_destination"],
    cause:
      "Only the destination has it. It blocks if it opens the upstream's tables, acts on writes to them, adds rows to them, or overloads a routine",
    remedy: "Run the SQL. The rest may stay",
  },
  {
    codes: ["event_trigger"],
    cause: "An upstream event trigger in the destination would fire on the cutover's statements",
    remedy: "Run the SQL as a superuser",
  },
  {
    codes: ["rejected"],
    cause: "The destination refused an object. A comment does not block, nor what needs a column that is not published",
    remedy: "Mend the cause, or run the SQL as a superuser",
  },
  {
    codes: ["sequence_position"],
    cause: "A sequence cannot be read or set",
    remedy: "Run the SQL on the side that it names",
  },
  {
    codes: ["superuser_sessions"],
    cause: "Tidemark cannot end a superuser's session",
    remedy: "End it, or accept the code if it never writes",
  },
  {
    codes: ["read_only_overridden"],
    cause: "A role's own setting overrides the read-only database",
    remedy: "Run the SQL upstream",
  },
  {
    codes: ["upstream_answers"],
    cause: "The upstream is said to be lost, but it or its primary answers",
    remedy: "Cut over without `upstream_lost`. Recover a failed source first",
  },
  {
    codes: ["known_difference"],
    cause: "The upstream is lost, and the last verification or drift showed that a table differs",
    remedy: "Refresh it if the upstream comes back. Otherwise restore its rows from a backup",
  },
  {
    codes: ["table_not_copied", "table_behind"],
    cause:
      "The upstream was lost before the table caught up, it awaits approval of a change, or it refuses its parked changes",
    remedy: "Run any SQL. The other remedies need the upstream: without it, restore the rows from a backup",
  },
  {
    codes: ["schema_unknown"],
    cause: "The upstream was lost before its schema was read",
    remedy: "Cut over with the upstream, or restore views, triggers and grants from a backup",
  },
  {
    codes: ["no_way_back"],
    cause: "A server or a table lacks what `reverse` needs. It cannot be accepted",
    remedy: "Run the SQL, or cut over without `reverse`",
  },
] as const;

export const NOT_BLOCKING = [
  {
    codes: ["tables_not_chosen"],
    cause: "The source does not replicate these tables",
    remedy: "Add them, or copy them with `pg_dump`",
  },
  {
    codes: ["rows_not_published", "columns_not_published"],
    cause: "Your publication has a row filter or a column list",
    remedy: "Widen it if they are wanted",
  },
  {
    codes: ["kept_rows"],
    cause: "A table that was told to keep rows differs",
    remedy: "Refresh it first if it should not",
  },
  {
    codes: ["dropped_upstream"],
    cause: "Tidemark made it and the upstream dropped it. It moves to the schema `tidemark_saved`",
    remedy: "Drop it there when you no longer need it",
  },
  {
    codes: ["foreign_key", "needs_table"],
    cause: "An object needs a table that is not replicated",
    remedy: "Create it once that table is there",
  },
  {
    codes: ["database_overruled"],
    cause: "The cutover takes back a setting or grant that only the destination's database has",
    remedy: "Run the SQL afterwards to keep it",
  },
  {
    codes: ["other_large_objects"],
    cause: "Only the destination has them",
    remedy: "Remove them if they are not wanted",
  },
  {
    codes: ["extension_log"],
    cause: "pg_cron's log of past runs is not copied",
    remedy: "Copy it with `pg_dump` if it is wanted",
  },
  {
    codes: ["search_path"],
    cause: "From 17 on, an indexed function needs a `search_path` of its own",
    remedy: "Give it one, as the SQL does",
  },
  { codes: ["not_validated"], cause: "Rows break a constraint", remedy: "Mend them, and run the SQL" },
  { codes: ["statistics"], cause: "A table could not be analyzed", remedy: "Mend the cause, and run the SQL" },
  {
    codes: ["publications", "subscriptions"],
    cause: "Other replication of the upstream",
    remedy: "Set it up again on the destination",
  },
  {
    codes: ["way_back_event_triggers"],
    cause: "The way back's DDL may fire the upstream's event triggers",
    remedy: "Disable them if they must not",
  },
  {
    codes: ["read_only_sessions"],
    cause: "Sessions that began while the destination was read-only could not be ended, and still are",
    remedy: "Have them connect again",
  },
  { codes: ["more"], cause: "The list is cut short", remedy: "Compare the two schemas with `pg_dump`" },
] as const;
