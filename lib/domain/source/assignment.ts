import type { CutoverStage } from "../jobs/cutover";
import type { OpenJob } from "../jobs/job";
import type { LsnText } from "../lsn";
import type { Definition } from "./definition";
import type { MoveLeg } from "./move";
import type { BoundRule } from "./rules";
import type { TableChoices } from "./selection";
import type { UpstreamIdentity } from "./upstream-identity";

/** All that the store wants of a source's worker. */
export interface Assignment {
  id: string;
  /** With its secrets. */
  definition: Definition;
  boundRules: BoundRule[];
  /** The secret of its hashes, in hexadecimal. */
  maskKey: string;
  tableChoices: TableChoices;
  choiceRevision: number;
  slot: string;
  /** Recorded at creation and by a recovery. Without it the worker adopts what it finds. */
  upstreamIdentity: UpstreamIdentity | null;
  /** Above the destination's, it asks for a new slot and a refresh of every table. */
  generation: number;
  /** When that generation was asked for, the upstream may have lacked commits that the destination had. */
  savesRows: boolean;
  /** Rises whenever somebody wants the upstream's catalog and position read now. */
  syncRequested: number;
  /** The source's last reported `offset_committed`, and the generation that it belongs to. */
  lastReported: { generation: number; offset: LsnText } | null;
  /** Once it is set, nothing more is replicated. */
  cutoverStage: CutoverStage | null;
  move: MoveLeg | null;
  /** Oldest first. */
  jobs: OpenJob[];
}
