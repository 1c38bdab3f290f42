/**
 * What the cutover of a reverse source puts back by itself. Like any cutover it installs the keys, checks and row security
 * that its upstream has now. That leaves the disabled triggers and rules, and the keys that were never carried.
 * Where the upstream was lost before its schema was read, it leaves all.
 */
import {
  forgetLifted,
  readLifted,
  restoreLifted,
  type Lifted,
  type Unrestored,
} from "../../../../destination/way-back/lifted";
import type { NotCarried } from "../../../../domain/jobs/cutover";
import type { Connection } from "../../../../postgres/connection";
import { markOf, type SchemaPlan } from "../../../../schema/dump/plan-types";
import type { JobHost } from "../../job-host";
import type { Checklist } from "../checklist";
import type { SchemaMover } from "../schema/schema-mover";

function noteOf({ label, reason, sql, isOnlyUnvalidated }: Unrestored): NotCarried {
  return {
    code: isOnlyUnvalidated ? "not_validated" : "rejected",
    message: `The destination could not put back ${label}: ${reason}.`,
    sql,
  };
}

export class Restorer {
  /** Right for as long as the plan is, since DDL leads to a new one. */
  private prepared: { plan: SchemaPlan; lifted: Lifted[] } | null = null;

  constructor(private readonly run: { host: JobHost; list: Checklist; schema: SchemaMover }) {}

  private get sourceId(): string {
    return this.run.host.worker.assignment.id;
  }

  /** Reads beforehand what the pause will run. */
  async prepare(destination: Connection, signal: AbortSignal): Promise<void> {
    this.prepared = { plan: await this.run.schema.plan(destination, signal), lifted: await this.read(destination) };
  }

  async planRestoring(destination: Connection, signal: AbortSignal): Promise<() => Promise<void>> {
    const { prepared } = this;
    // A second try must see what the first has put back.
    this.prepared = null;
    const isCurrent = prepared && prepared.plan === (await this.run.schema.plan(destination, signal));
    const lifted = isCurrent ? prepared.lifted : await this.read(destination);
    return async () => {
      this.run.list.notCarried((await restoreLifted(destination, this.sourceId, lifted, ["restore"])).map(noteOf));
    };
  }

  async validate(destination: Connection): Promise<NotCarried[]> {
    const keys = (await this.read(destination)).filter(({ isThere }) => isThere);
    const failures = await restoreLifted(destination, this.sourceId, keys, ["validate"]);
    await forgetLifted(destination, this.sourceId);
    return failures.map(noteOf);
  }

  private async read(destination: Connection): Promise<Lifted[]> {
    const { host, schema } = this.run;
    if (!(await schema.upstreamSchema()).readAt) return readLifted(destination, this.sourceId);
    const prefix = markOf({ label: "" });
    const marks = Object.keys(await host.ask((link) => link.readMadeMarks()));
    const keys = marks.flatMap((mark) => (mark.startsWith(`${prefix}FK CONSTRAINT `) ? mark.slice(prefix.length) : []));
    return readLifted(destination, host.worker.assignment.id, keys);
  }
}
