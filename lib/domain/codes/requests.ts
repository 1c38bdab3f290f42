/** The codes with which the API refuses a request. */

export const ANY_REQUEST = [
  { codes: ["malformed_json"], cause: "The body is not JSON in UTF-8", remedy: "Send one JSON object" },
  {
    codes: ["invalid_request"],
    cause: "A field is missing, unknown, or has a wrong type or size",
    remedy: "Correct the fields that the message and `fields` name",
  },
  {
    codes: ["body_too_large"],
    cause: "The body is past its [limit](limits.md)",
    remedy: "Choose tables by schema, or add them in several requests",
  },
  {
    codes: ["unauthorized", "wrong_token"],
    cause: "The token is missing, wrong or revoked",
    remedy: "Sign in, or send `Authorization: Bearer TOKEN`",
  },
  { codes: ["forbidden"], cause: "The token is read-only", remedy: "Use an admin token" },
  {
    codes: ["too_many_attempts"],
    cause: "Too many wrong tokens came from this address",
    remedy: "Check the token, and wait a minute",
  },
  {
    codes: ["foreign_origin"],
    cause: "The request came from a page of another site",
    remedy: "Use Tidemark's pages. A proxy must pass the `Host` header on",
  },
  { codes: ["unknown_route"], cause: "The API has no such path", remedy: "Check the spelling" },
  {
    codes: ["method_not_allowed"],
    cause: "The route does not take this HTTP method",
    remedy: "Use one that the hint names",
  },
  {
    codes: ["unknown_source", "unknown_job", "unknown_token", "unknown_webhook"],
    cause: "Nothing has that name or id",
    remedy: "Check it against the list",
  },
  {
    codes: ["unknown_leftover"],
    cause: "It has gone from its server, or was dismissed",
    remedy: "List the leftovers again",
  },
  { codes: ["busy"], cause: "Another request, or a worker that has not stopped, has the source", remedy: "Try again" },
  {
    codes: ["server_error"],
    cause: "A database failed in the middle of the request",
    remedy: "Try again once it is up and the table is not locked",
  },
  {
    codes: ["internal_error"],
    cause: "The store is down, or Tidemark has a bug",
    remedy: "Try again, and read the log",
  },
  { codes: ["token_exists", "webhook_exists"], cause: "The name is taken", remedy: "Choose another" },
  {
    codes: ["too_many_tokens", "too_many_webhooks"],
    cause: "Their limit is reached",
    remedy: "Delete those that are not used",
  },
  {
    codes: ["token_built_in"],
    cause: "The built-in token cannot be revoked",
    remedy: "Change `TIDEMARK_TOKEN` or delete the file `token`, and restart",
  },
  {
    codes: ["webhook_failed"],
    cause: "The receiver did not take the test message",
    remedy: "Check its URL, and that Tidemark's machine can reach it",
  },
  { codes: ["no_demo"], cause: "A demo's button was used outside the demo", remedy: "Run `npm run demo`" },
  { codes: ["demo_failed"], cause: "The demo's database refused a button's change", remedy: "Follow the hint" },
] as const;

export const CONNECTING = [
  {
    codes: ["invalid_connection_string"],
    cause: "It cannot be read, names a certificate file, or has an unsupported parameter or damaged PEM text",
    remedy: "See [Connection strings](connection-strings.md)",
  },
  {
    codes: ["unknown_host"],
    cause:
      "The database's host does not resolve. As a 421, Tidemark itself was addressed by a name that it does not know",
    remedy: "Check the name. For the 421, start with `--allow-host NAME`",
  },
  {
    codes: ["unreachable"],
    cause: "Nothing answers at that address. In a page, Tidemark itself does not",
    remedy: "Check the host, port and firewall, and that the server is up",
  },
  {
    codes: ["wrong_password"],
    cause: "The password is wrong or missing, or the role does not exist. With a `password_file`, a source only stalls",
    remedy: "Correct the connection string, or the file",
  },
  {
    codes: ["password_file"],
    cause: "The file is missing, outside `--password-dir`, or not one line of UTF-8",
    remedy: "See [Passwords that expire](connection-strings.md#passwords-that-expire)",
  },
  {
    codes: ["login_refused"],
    cause: "The role may not log in or connect, or `pg_hba.conf` turns it down",
    remedy: "Allow the role, or give the certificate that is asked for",
  },
  { codes: ["unknown_database"], cause: "The server has no such database", remedy: "Correct the name, or create it" },
  {
    codes: ["too_many_connections"],
    cause: "The server, database or role is at its limit",
    remedy: "Close idle connections, or raise the limit",
  },
  { codes: ["pooler"], cause: "The address is a connection pooler's", remedy: "Use the server's direct address" },
  {
    codes: ["tls_unavailable"],
    cause: "`sslmode` requires TLS, and the server has none",
    remedy: "Turn `ssl` on there, or use `sslmode=prefer`",
  },
  {
    codes: ["certificate_rejected"],
    cause: "A certificate is untrusted, expired, or names another host",
    remedy: "Paste the right authority as `sslrootcert`, and use the certificate's host name",
  },
  {
    codes: ["channel_binding"],
    cause: "It is required, and the server did not use it",
    remedy: "Set up TLS and scram-sha-256, or remove the parameter",
  },
  { codes: ["wrong_kind_of_server"], cause: "No host matches `target_session_attrs`", remedy: "Name one that does" },
] as const;

export const SOURCE_REQUESTS = [
  {
    codes: ["invalid_table_name"],
    cause: "SQL would not read it as a table's name",
    remedy: 'Write `sales.orders` or `"Sales"."Order Lines"`',
  },
  {
    codes: ["unknown_table", "unknown_schema"],
    cause: "The upstream has none of that name, or no longer",
    remedy: "Check the spelling and the quotes",
  },
  { codes: ["repeated_table", "repeated_schema"], cause: "The list names it twice", remedy: "Name it once" },
  {
    codes: ["already_present"],
    cause: "The source has this table already",
    remedy: "Leave it out. To copy it again, refresh it",
  },
  { codes: ["table_excluded"], cause: "The source's `exclude` matches the table", remedy: "Change that field first" },
  { codes: ["not_an_export"], cause: "The source does not have this table", remedy: "Add it first" },
  {
    codes: ["immutable_field"],
    cause: "`name` and `publication` cannot change",
    remedy: 'Create another source with `existing_rows: "merge"`',
  },
  {
    codes: ["different_upstream", "different_destination"],
    cause: "The new address leads to another database",
    remedy: "Give another address of the same one. To follow a failover, recover",
  },
  {
    codes: ["no_primary_url"],
    cause: "The request needs a standby's primary",
    remedy: "Give the source a `primary_url`",
  },
  {
    codes: ["no_primary"],
    cause: "A password was given for a primary that the source lacks",
    remedy: "Give the primary's whole address",
  },
  { codes: ["source_paused"], cause: "The source is paused", remedy: "Resume it" },
  { codes: ["source_failed"], cause: "The source has failed", remedy: "Mend the error that the message quotes" },
  { codes: ["source_deleted"], cause: "The source is being deleted", remedy: "Create it again" },
  { codes: ["source_cut_over"], cause: "The source has been cut over", remedy: "Create a new one" },
  {
    codes: ["source_reversed"],
    cause: "The upstream's writes cannot be allowed while a reverse source writes to it",
    remedy: "Cut that source over, or delete it",
  },
  { codes: ["not_cut_over"], cause: "There is no move to finish yet", remedy: "Cut over first, or delete the source" },
  {
    codes: ["table_held", "table_failed"],
    cause: "A table that is waited for cannot catch up by itself",
    remedy: "Mend its error, or wait only for other tables",
  },
  {
    codes: ["timeout"],
    cause: "The wait ended before the source caught up",
    remedy: "Wait longer, or for fewer tables",
  },
  {
    codes: ["refresh_running", "cutover_running", "too_many_jobs"],
    cause: "Jobs are in the way",
    remedy: "Wait for them, or cancel them",
  },
  { codes: ["job_ended"], cause: "The job is over", remedy: "Nothing is left to cancel" },
  {
    codes: ["unknown_schema_change"],
    cause: "It was approved already, or the table changed again",
    remedy: "Read the schema changes again",
  },
  { codes: ["method_changed"], cause: "A recovery would not use `expected_method`", remedy: "Ask again if you agree" },
  {
    codes: ["other_database"],
    cause: "A recovery was given another database of the same cluster",
    remedy: "Correct the address, or ask again with `other_database`",
  },
  {
    codes: ["unknown_saved_rows"],
    cause: "The source has no saved rows of that name",
    remedy: "Take the name from its `saved_rows`",
  },
  {
    codes: ["saved_rows_in_use"],
    cause: "A view or the like depends on saved rows",
    remedy: "Drop it, and discard again",
  },
  {
    codes: ["slot_in_use"],
    cause: "A slot of the source's name is another program's",
    remedy: "Drop it if nothing needs it, and recover again",
  },
  {
    codes: ["standby_not_promoted"],
    cause: "This standby has only a copy of the failover slot",
    remedy: "Promote it, or give the primary's address",
  },
  {
    codes: ["cleanup_failed"],
    cause: "A slot, publication or guard could not be removed",
    remedy: "Mend the cause and ask again, or force it and remove the rest by hand",
  },
] as const;
