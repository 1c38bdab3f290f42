import pLimit from "p-limit";
import type { Connection } from "../../postgres/connection";
import { cancelIfSpilling } from "../../upstream/stream/spill-guard";

/** Watches each bulk read while the upstream decodes it, and cancels one that goes to temporary files. */
export class SpillWatch {
  hasCancelled = false;
  private readonly oneAtATime = pLimit(1);

  constructor(private readonly watcher: Connection) {}

  /** A read that cannot be watched is cut. */
  watch(reader: Connection, decoded: Promise<unknown>): void {
    let isDecoded = false;
    void decoded.then(() => (isDecoded = true));
    this.oneAtATime(async () => {
      while (!isDecoded) {
        const state = await cancelIfSpilling(this.watcher, reader.pid);
        if (state === "cancelled") this.hasCancelled = true;
        if (state !== "decoding") return;
      }
    }).catch(reader.cut);
  }
}
