import { mkdir, rm, statfs, writeFile } from "node:fs/promises";
import path from "node:path";
import { giveToServerUser } from "../lib/cluster/programs";
import { runProgram } from "../test/support/run-program";

/** A tmpfs that can really be filled. */
export class SmallDisk {
  private constructor(readonly directory: string) {}

  /** Null where this user may not mount one. */
  static async mount(directory: string): Promise<SmallDisk | null> {
    await mkdir(directory);
    const mounted = await runProgram("mount", ["-t", "tmpfs", "-o", "size=96m", "tidemark-soak", directory]).then(
      () => true,
      () => false,
    );
    if (!mounted) return null;
    await giveToServerUser(directory);
    return new SmallDisk(directory);
  }

  async whileFull(work: () => Promise<void>): Promise<void> {
    const ballast = path.join(this.directory, "ballast");
    const { bavail, bsize } = await statfs(this.directory);
    await writeFile(ballast, Buffer.alloc((bavail + 1) * bsize)).catch((error: unknown) => {
      if ((error as NodeJS.ErrnoException).code !== "ENOSPC") throw error;
    });
    await work();
    await rm(ballast);
  }

  async unmount(): Promise<void> {
    await runProgram("umount", ["--lazy", this.directory]);
  }
}
