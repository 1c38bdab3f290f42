import type { LiveSource } from "@/app/_client/live-source";
import type { MigrationView } from "@/lib/domain/views/view";

/** What a job may be refused for, as `useAction` takes it: the source's status, and the jobs that are in its way. */
export function circumstancesOf({ status, jobs }: LiveSource, migration?: MigrationView): string {
  const running = [...jobs, migration?.cutover].filter((job) => job?.status === "running");
  return [status, ...running.map((job) => job?.id)].join();
}
