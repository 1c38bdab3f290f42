import type { Definition } from "./definition";

/** A followed sequence, as the destination has it. Numbers are text, since they have 64 bits. */
export interface SequenceView {
  /** Its upstream name, in SQL spelling. */
  sequence: string;
  /** Its position in the destination. While it is locked, the position that a release gives it. */
  last_value: string;
  /** Otherwise `last_value` is the next to be given. */
  is_called: boolean;
  /** Differs from `last_value` where the destination is ahead. */
  upstream_last_value: string;
  increment: string;
  min_value: string;
  max_value: string;
  cycle: boolean;
  locked: boolean;
  changed_at: string;
}

export interface SequencesView {
  mode: Definition["sequences"];
  /** By cutover or by hand. */
  released: boolean;
  /** How many match the search. */
  total: number;
  sequences: SequenceView[];
}
