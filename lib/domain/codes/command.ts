/** The codes of the `tidemark` command itself. */

export const STARTING = [
  {
    codes: ["bad_setting"],
    cause: "A flag or variable is missing or has an unusable value",
    remedy: "Correct the one that the message names",
  },
  {
    codes: ["cannot_listen"],
    cause: "The port is taken or forbidden, or the address is not this machine's",
    remedy: "Choose another `--port` or `--host`",
  },
  {
    codes: ["data_directory_in_use"],
    cause: "Another Tidemark runs on it",
    remedy: "Stop that one, or give another `--data-dir`",
  },
  {
    codes: ["data_directory_lost"],
    cause: "Its lock was removed or taken over",
    remedy: "Make sure that only one Tidemark uses it, and start again",
  },
  {
    codes: ["data_directory_unusable"],
    cause: "It cannot be created or written",
    remedy: "Give a directory that this user can write to",
  },
  {
    codes: ["data_directory_unreachable"],
    cause: "Under root, the store's user cannot enter a directory above it",
    remedy: "Move it, or `chmod o+x` those directories",
  },
  {
    codes: ["data_directory_too_new", "store_too_new"],
    cause: "A [newer release](upgrades.md) wrote it",
    remedy: "Run that release",
  },
  {
    codes: ["store_unusable"],
    cause: "The store cannot be reached or migrated, or is older than this worker",
    remedy: "Check `--store-url` and its role's privileges. Start the server before its workers",
  },
  { codes: ["store_password_missing"], cause: "The file `store-password` is gone", remedy: "Restore it from a backup" },
  {
    codes: ["secret_key_invalid"],
    cause: "The key is not 32 bytes in base64",
    remedy: "Restore it, or for a new store run `openssl rand -base64 32`",
  },
  {
    codes: ["postgres_not_found"],
    cause: "No suitable PostgreSQL programs were found",
    remedy: "Install them or micromamba, or set `TIDEMARK_POSTGRES_BIN`",
  },
  {
    codes: ["postgres_install_failed"],
    cause: "micromamba could not fetch them",
    remedy: "Try again, or install them yourself",
  },
  {
    codes: ["postgres_did_not_start"],
    cause: "The private store's server ended as it started",
    remedy: "Read the log that the hint names",
  },
  {
    codes: ["no_server_user"],
    cause: "Tidemark runs as root, and there is no user `postgres` or `nobody`",
    remedy: "Run it as a plain user, or create one of those",
  },
  {
    codes: ["web_did_not_start"],
    cause: "The web server ended as it started",
    remedy: "Read its message above this one",
  },
] as const;

export const CLIENT = [
  { codes: ["usage"], cause: "An argument or variable is wrong or missing", remedy: "See the verb's `--help`" },
  {
    codes: ["invalid_file"],
    cause: "The sources file cannot be read, or has a fault",
    remedy: "Correct what the message names",
  },
  {
    codes: ["tidemark_unreachable"],
    cause: "No Tidemark answers at that address",
    remedy: "Start it, or correct `TIDEMARK_URL`",
  },
  { codes: ["declined"], cause: "The question was not answered with yes", remedy: "None: nothing was changed" },
] as const;
