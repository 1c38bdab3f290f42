import type { NotCarried, SchemaObject, UpstreamObject } from "../../domain/cutover";

/** In their order. `opening` is the end of the pause, when row security is on. */
export const MOMENTS = ["early", "paused", "opening", "after"] as const;
export type Moment = (typeof MOMENTS)[number];

export interface Action {
  /** The destination's own, where the action takes something back. */
  object: SchemaObject & Partial<UpstreamObject>;
  kind: "install" | "own" | "close" | "fill" | "validate";
  sql: string;
  /** It is withheld if one of these is lacking. */
  guards?: readonly string[];
  /** To be stored with the digests of what is installed, before it runs. */
  mark?: string;
}

export interface SchemaPlan extends Record<Exclude<Moment, "opening">, Action[]> {
  /** Those that the destination has or will have, in their order. */
  carried: UpstreamObject[];
  notCarried: NotCarried[];
  /** By id: what must be in place before another role may use an object. */
  guards: ReadonlyMap<number, readonly string[]>;
  /** The guards that were left out, and those that have been refused so far. */
  lacking: Set<string>;
}

/** A plan in the making. */
export interface Draft extends SchemaPlan {
  opening: Action[];
  /** By id: the actions that create the missing objects. */
  creations: Map<number, Action>;
}

export interface DestinationSchema {
  objects: readonly SchemaObject[];
  /** The upstream OIDs of the functions and types that came with the tables. */
  copied: ReadonlySet<number>;
  major: number;
  /** In SQL spelling, like those below. */
  role: string;
  bypassesRowSecurity: boolean;
  /** Every role, and whether ours has its privileges. */
  roles: ReadonlyMap<string, boolean>;
}
