import { hasProgressSchema, migrateProgressSchema } from "../../../destination/progress/schema";
import type { CutoverRequest, CutoverStepName } from "../../../domain/jobs/cutover";
import type { OpenJob } from "../../../domain/jobs/job";
import { workerApplicationName } from "../../../domain/names";
import { isReverse } from "../../../domain/source/move";
import { Connection } from "../../../postgres/connection";
import { Pool } from "../../../postgres/pool";
import { endSessionsOf } from "../../../postgres/sessions";
import { setGrantPolicy } from "../../../schema/ddl/default-grants";
import { setSilencedTriggers } from "../../../schema/dump/event-triggers";
import { connectionError } from "../../common/errors";
import type { JobHost } from "../job-host";
import { Blocked, Checklist } from "./checklist";
import { PauseLimit } from "./pause-limit";
import type { Poolers } from "./pgbouncer/poolers";
import { SchemaMover } from "./schema/schema-mover";
import { Restorer } from "./way-back/restorer";
import { WayBack } from "./way-back/way-back";
import type { OwnStop } from "./writers";

const ATTEMPTS_MAX = 8;

/** What the steps of one cutover share. */
export class CutoverRun {
  readonly request: CutoverRequest;
  readonly list: Checklist;
  readonly schema: SchemaMover;
  readonly destinations = new Pool(() => this.openDestination("cutover"));
  /** Null unless the request has `reverse`. */
  readonly wayBack: WayBack | null;
  /** Null unless this is the cutover of a reverse source. */
  readonly restorer: Restorer | null;
  readonly limit: PauseLimit;
  /** Set once this worker has stopped the writers, unless another source keeps them stopped too. */
  ownStop: OwnStop | null = null;

  constructor(
    readonly host: JobHost,
    job: OpenJob<"cutover">,
    /** Also aborts when the job is cancelled, and so counts only until the seal. */
    readonly signal: AbortSignal,
    readonly poolers: Poolers | null,
  ) {
    this.request = job.request;
    this.list = new Checklist(host, job);
    this.limit = new PauseLimit(this.list.result, job.request.pause_seconds_max, signal);
    this.schema = new SchemaMover(host, this.list, job.request, new Pool(() => this.openDestination("assistant")));
    this.wayBack = job.request.reverse ? new WayBack(this) : null;
    this.restorer = isReverse(host.worker.assignment.move) ? new Restorer(this) : null;
  }

  /** A step that is done once. A rehearsal goes on past one that is blocked, to find all that is in the way. */
  async once(step: CutoverStepName, work: () => Promise<string>): Promise<void> {
    const { list, signal } = this;
    if (list.statusOf(step) === "done") return;
    try {
      await list.step(step, () => list.persevere(ATTEMPTS_MAX, signal, work));
    } catch (error) {
      if (!this.request.rehearse || !(error instanceof Blocked)) throw error;
      list.block(error.problem);
    }
  }

  private async openDestination(purpose: "cutover" | "assistant"): Promise<Connection> {
    const { host } = this;
    // A session ends the connections that have the worker's own name.
    const applicationName = `${workerApplicationName(host.worker.assignment.id)} ${purpose}`;
    const { destination_url, default_privileges } = host.worker.assignment.definition;
    // The cutover may itself carry a setting that makes this role read-only.
    const settings = { default_transaction_read_only: "off" };
    // For the names of its event triggers.
    await this.schema.upstreamSchema();
    try {
      const destination = await Connection.open(destination_url, { applicationName, settings, signal: host.signal });
      setGrantPolicy(destination, default_privileges);
      setSilencedTriggers(destination, () => this.schema.eventTriggers);
      await destination.execute(
        "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
      );
      // One of a name is in use at a time, so any other is a predecessor's.
      await endSessionsOf(destination, applicationName);
      // With no upstream, no session has done that since an upgrade.
      if (await hasProgressSchema(destination)) await migrateProgressSchema(destination);
      return destination;
    } catch (error) {
      throw connectionError("destination", error);
    }
  }
}
