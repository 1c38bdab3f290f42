/** What the database holds beside its replicated rows and its dumped schema. */
import type { Connection } from "../../../postgres/connection";
import type { Session } from "../../session";
import type { CutoverRun } from "../cutover-run";

/** Lists what will not be carried, and changes nothing. Gives a sentence for the step's detail, or none. */
export function inspectContents(
  _run: CutoverRun,
  _session: Session,
  _destination: Connection,
  _signal: AbortSignal,
): Promise<string> {
  return Promise.resolve("");
}

/** After the seal and the schema, and so with no upstream. It may be repeated. */
export function finishContents(_run: CutoverRun, _destination: Connection): Promise<void> {
  return Promise.resolve();
}
