/** Which database of which server, in which role and on which branch of history, a source reads from. */
export interface UpstreamIdentity {
  systemIdentifier: string;
  /** Absent until a worker has found the source's slot in it. */
  databaseOid?: number;
  isPhysicalReplica: boolean;
  timeline: number;
  /** The content of the timeline's history file; empty on timeline 1, and null where the server does not give it. */
  timelineHistory: string | null;
}
