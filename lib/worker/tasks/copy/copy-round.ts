import { unlessAborted } from "../../common/waiting";
import type { Export, Task } from "../../ledger/export";
import type { SharedSnapshot } from "../../snapshot/shared-snapshot";
import type { CopyContext } from "../context";
import { Claims } from "../names/claims";
import { copyTable } from "./first-copy";

/** First copies from one snapshot. Each is a task of its own, which ends or fails alone. */
export class CopyRound {
  private readonly shared: SharedSnapshot;
  readonly ready: Promise<Claims>;

  constructor(
    private readonly context: CopyContext,
    tables: readonly Export[],
  ) {
    this.shared = context.openSnapshot(tables);
    this.ready = this.shared.take().then(() => Claims.read(context, context.signal));
  }

  /** Must be called for each of its tables. They get their turns in that order. */
  async copy(table: Export, task: Task): Promise<void> {
    const { context, shared } = this;
    const { controller: copy } = task;
    task.workingSinceMs = null;
    try {
      const claims = await unlessAborted(this.ready, copy.signal);
      await shared.inTurn(copy.signal, async () => {
        task.workingSinceMs = performance.now();
        await context.connections.loaders.use(copy.signal, (loader) =>
          copyTable({ context, shared, claims, table, loader, copy }),
        );
      });
    } finally {
      shared.doneReading(table);
    }
  }
}
