import { TransientError } from "../../../domain/problem";
import type { StoredCopy } from "../../../export/record";
import type { Connection } from "../../../postgres/connection";
import type { Export } from "../../ledger/export";
import type { Pipes } from "../../snapshot/pipes";
import type { SharedSnapshot } from "../../snapshot/shared-snapshot";
import type { CopyContext } from "../context";

/** One table's turn under one snapshot. */
export interface Slice {
  context: CopyContext;
  table: Export;
  /** The stored copy that the snapshot was chosen for. It may have been dropped since, and then nothing commits. */
  kept: StoredCopy | null;
  shared: SharedSnapshot;
  pipes: Pipes;
  loader: Connection;
  /** Aborts with the task, and when the slice is interrupted. */
  controller: AbortController;
  /** To be called once work has been stored. `share` is of the table's pages, if the work was to read some. */
  advanced(share?: number): void;
}

/** The stored copy is of no use. */
export class StartAgain extends TransientError {
  constructor(cause: string) {
    super({ code: "copy_restarted", message: cause, hint: "The table's copy starts again by itself." });
  }
}
