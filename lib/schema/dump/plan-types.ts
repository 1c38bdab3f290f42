import type { NotCarried, SchemaObject, UpstreamObject, UpstreamSchema } from "../../domain/jobs/cutover";
import type { SchemaDifference } from "../../domain/jobs/verify";

/** In their order. `opening` is the end of the pause, when row security is on. */
export const MOMENTS = ["early", "paused", "opening", "after"] as const;
export type Moment = (typeof MOMENTS)[number];

/** A dump that an earlier release stored has none of the optional fields, here and below. */
export interface WantedObject extends UpstreamObject {
  /** Of a table: the roles that pass its row security, in SQL spelling. */
  exemptRoles?: string[];
  parts?: TableParts;
  /** Of a materialized view: differs after each REFRESH. */
  version?: string;
}

export interface WantedSchema extends UpstreamSchema {
  objects: WantedObject[];
  major?: number;
  /** The settings under which the upstream's sessions evaluate expressions. */
  surroundings?: Record<string, string>;
}

export interface PresentObject extends SchemaObject {
  /** In SQL spelling: the relation that it is, or that it belongs to. */
  relation: string | null;
  /** As `pg_identify_object` gives it. Empty for a comment or a grant. */
  identity: string;
  parts?: TableParts;
}

export interface Action {
  /** The destination's own, where the action takes something back. */
  object: SchemaObject & Partial<UpstreamObject>;
  kind: "install" | "own" | "close" | "remove" | "fill" | "validate";
  sql: string;
  /** It is withheld if one of these is lacking. */
  guards?: readonly string[];
  /** Stored before it runs, so that a later cutover knows the object for Tidemark's. */
  mark?: string;
  /** Its refusal changes no row, right or result. */
  isHarmless?: boolean;
}

/** `afterwards` takes the place of `sql` once no later cutover will do the rest. */
export type Note = NotCarried & { afterwards?: string };

export interface SchemaPlan extends Record<Exclude<Moment, "opening">, Action[]> {
  /** Those that the destination has or will have, in their order. */
  carried: WantedObject[];
  notCarried: Note[];
  /** What the destination has otherwise than the upstream, or alone. What it merely lacks is not among them. */
  differences: SchemaDifference[];
  /** By id: what must be in place before another role may use an object. */
  guards: ReadonlyMap<number, readonly string[]>;
  /** The guards that were left out, and those that have been refused so far. */
  lacking: Set<string>;
  /** By id: the actions that create the missing objects. */
  creations: Map<number, Action>;
  /** By id: the statement that gives an object its owner in the destination. */
  ownerships: Map<number, string>;
  /** They are left to the user, since they hold passwords. */
  userMappings: Action[];
  surroundings: Readonly<Record<string, string>>;
  /** The upstream OIDs of the tables whose last rows arrive only in the pause. */
  appendOnly: ReadonlySet<number>;
}

/** A plan in the making. */
export interface Draft extends SchemaPlan {
  opening: Action[];
}

export interface DestinationSchema {
  objects: readonly PresentObject[];
  /** The upstream OIDs of the functions and types that came with the tables. */
  copied: ReadonlySet<number>;
  appendOnly: ReadonlySet<number>;
  /** By `tagOf`: the tables that a source replicates, with all that they need. */
  living: ReadonlySet<string>;
  /** By `tagOf`: this source's dropped tables, and what its tables once needed. */
  outlived: ReadonlySet<string>;
  /** The source keeps the grants that the destination's default privileges make. */
  keepsDefaultGrants: boolean;
  major: number;
  /** In SQL spelling, like those below. */
  role: string;
  bypassesRowSecurity: boolean;
  /** The role may set the parameter that keeps event triggers from firing. */
  maySilenceEvents: boolean;
  /** Every role, and whether ours has its privileges. */
  roles: ReadonlyMap<string, boolean>;
}

export function userMappingNote({ object, sql }: Action): NotCarried {
  const remedy = { text: "Put the upstream's values in the place of each '...', and run the SQL." };
  return { code: "user_mapping", message: `${object.label} is left out, since it holds a password.`, sql, remedy };
}

/** The key under which a cutover remembers that it made an object. */
export function markOf({ label }: Pick<SchemaObject, "label">): string {
  return `made ${label}`;
}

export interface Column {
  name: string;
  type: string;
  /** A COLLATE clause, or empty. */
  collation: string;
  /** Null while that is not validated. */
  notNull: boolean | null;
  expression: string | null;
  isGenerated: boolean;
  identity: "ALWAYS" | "BY DEFAULT" | null;
}

export interface TableParts {
  columns: Column[];
  checks: { name: string; clause: string; isValid: boolean; isLocal: boolean }[];
  isPartition: boolean;
  partitionKey: string | null;
  forcesRowSecurity: boolean;
  /** Those behind foreign keys, of which a dump says nothing. */
  disabledTriggers: string[];
}
