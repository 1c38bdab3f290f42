/** Every code of an error or a warning, with its cause and remedy. docs/reference/errors.md is generated from this. */
import { CLIENT, STARTING } from "./codes/command";
import { JOBS } from "./codes/jobs";
import { BLOCKING, NOT_BLOCKING } from "./codes/not-carried";
import { PREFLIGHT } from "./codes/preflight";
import { ANY_REQUEST, CONNECTING, SOURCE_REQUESTS } from "./codes/requests";
import { SOURCE_FAILED, SOURCE_STALLED, SOURCE_WARNINGS } from "./codes/source";
import { TABLE_STOPPED, TABLE_WARNINGS } from "./codes/table";

/** Its texts are Markdown, with links as from that page. */
export interface CodeGroup {
  title: string;
  note?: string;
  entries: readonly { codes: readonly string[]; cause: string; remedy: string }[];
}

export const CODE_GROUPS = [
  { title: "Starting", note: "The command prints these and exits.", entries: STARTING },
  { title: "Any request", entries: ANY_REQUEST },
  {
    title: "The command line",
    note: "It also prints the server's codes, and sets an [exit code](command-line.md#exit-codes).",
    entries: CLIENT,
  },
  { title: "Connecting", entries: CONNECTING },
  {
    title: "Preflight",
    note: "An error refuses the request that creates a source, or adds or refreshes tables. A check's `fix` has the SQL, if there is any.",
    entries: PREFLIGHT,
  },
  { title: "Requests about a source", entries: SOURCE_REQUESTS },
  {
    title: "A source has failed",
    note: "It stays stopped, and its slot keeps WAL, until you act. See [Recovery](recovery.md).",
    entries: SOURCE_FAILED,
  },
  { title: "A source is stalled", note: "Tidemark tries again by itself.", entries: SOURCE_STALLED },
  { title: "A source's warnings and events", entries: SOURCE_WARNINGS },
  {
    title: "A table is held or has failed",
    note: "The other tables go on. See [Held tables](tables.md#held-tables).",
    entries: TABLE_STOPPED,
  },
  { title: "A table's warnings", entries: TABLE_WARNINGS },
  { title: "Jobs", note: "A job may also end with any error of a table.", entries: JOBS },
  {
    title: "What a cutover did not carry",
    note: "These [block a cutover](cutover.md#what-blocks) until you mend or accept them. An item's SQL is for the destination, unless its first line says otherwise.",
    entries: BLOCKING,
  },
  {
    title: "What a cutover only reports",
    note: "These are not carried either, but do not block.",
    entries: NOT_BLOCKING,
  },
] as const satisfies CodeGroup[];

export type ProblemCode = (typeof CODE_GROUPS)[number]["entries"][number]["codes"][number];
