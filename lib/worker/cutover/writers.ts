import type { Writer } from "../../domain/cutover";
import { someNames } from "../../domain/format";
import type { Lsn } from "../../domain/lsn";
import { Connection } from "../../postgres/connection";
import { parseConnectionString } from "../../postgres/connection-string";
import { readPositionForWait } from "../../upstream/position";
import { listWriters, readReadOnlySetting, readStoppingPowers, setReadOnly } from "../../upstream/writers";
import type { JobHost } from "../job-host";
import type { Session } from "../session";
import { pause } from "../waiting";
import { Blocked } from "./checklist";

const WATCH_MS = 1000;
const SAMPLE_MS = 20;
const WRITERS_SHOWN_MAX = 100;

export function describeWriters(writers: readonly Writer[]): string {
  return someNames(
    writers.map(
      ({ pid, role, application }) =>
        `${pid === null ? "prepared transaction" : `process ${pid}`} (${[role, application].filter(Boolean).join(", ")})`,
    ),
  );
}

export function writesGoOn(writers: readonly Writer[], werePaused: boolean): Blocked {
  return new Blocked({
    code: "writers_active",
    message: `The upstream is still being written to${writers.length > 0 ? `, by ${describeWriters(writers)}` : ""}.`,
    hint: werePaused
      ? "These sessions override read-only mode or cannot be ended. Stop them yourself, then start again."
      : "Stop the application first, or start the cutover with stop_writers.",
  });
}

/** Above every commit that is visible on the primary now. */
export async function readPrimaryPosition(session: Session, signal: AbortSignal): Promise<Lsn> {
  return (await session.servers.primaries.use(signal, readPositionForWait)).position;
}

export function readWriters(session: Session, signal: AbortSignal): Promise<Writer[]> {
  return session.servers.primaries.use(signal, listWriters);
}

/** Samples the writers for a moment. A short transaction may slip between samples, but not past the stream. */
export async function watchWriters(session: Session, signal: AbortSignal): Promise<Writer[]> {
  const seen = new Map<string, Writer>();
  for (const untilMs = performance.now() + WATCH_MS; performance.now() < untilMs;) {
    for (const writer of await readWriters(session, signal)) seen.set(JSON.stringify(writer), writer);
    await pause(SAMPLE_MS, signal);
  }
  return [...seen.values()].slice(0, WRITERS_SHOWN_MAX);
}

export async function checkMayStopWriters(session: Session, signal: AbortSignal): Promise<void> {
  const { upstream_url, primary_url } = session.definition;
  const { ownsDatabase, beyondReach } = await session.servers.primaries.use(signal, readStoppingPowers);
  const refuse = (message: string, remedy: string): never => {
    throw new Blocked({
      code: "cannot_stop_writers",
      message,
      hint: `${remedy}, or stop the writers yourself and leave stop_writers out.`,
    });
  };
  if (parseConnectionString(primary_url ?? upstream_url).sessionKind === "read-write")
    refuse(
      "With target_session_attrs=read-write, Tidemark could not reach a read-only upstream.",
      "Use target_session_attrs=primary",
    );
  if (!ownsDatabase)
    refuse("Only the upstream database's owner may make it read-only.", "Make Tidemark's role a member of the owner");
  if (beyondReach.length > 0)
    refuse(`Tidemark's role may not end ${describeWriters(beyondReach)}.`, "GRANT pg_signal_backend to it");
}

/** What is needed to undo it is stored first. */
export async function stopWriters(host: JobHost, session: Session, signal: AbortSignal): Promise<void> {
  const { writersStopped } = await host.ask((link) => link.readCutoverState());
  await session.servers.primaries.use(signal, async (primary) => {
    if (!writersStopped)
      await host.save({ state: { writersStopped: { previous: await readReadOnlySetting(primary) } } });
    await setReadOnly(primary, "on");
  });
}

/** Needs no session. Gives whether they had been stopped. */
export async function letWritersBack(host: JobHost): Promise<boolean> {
  const { writersStopped } = await host.ask((link) => link.readCutoverState());
  if (!writersStopped) return false;
  const { upstream_url, primary_url } = host.worker.assignment.definition;
  await Connection.using(primary_url ?? upstream_url, { applicationName: "tidemark", signal: host.signal }, (primary) =>
    setReadOnly(primary, writersStopped.previous),
  );
  await host.save({ state: { writersStopped: null } });
  return true;
}
