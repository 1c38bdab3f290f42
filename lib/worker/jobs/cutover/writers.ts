import { someNames } from "../../../domain/format";
import type { NotCarried, Writer, WritersStop } from "../../../domain/jobs/cutover";
import type { Lsn } from "../../../domain/lsn";
import { Connection } from "../../../postgres/connection";
import { parseConnectionString } from "../../../postgres/connection-string";
import {
  alterReadOnly,
  endEarlierSessions,
  listOverridingRoles,
  listUnendable,
  meansReadOnly,
  ownsDatabase,
  readReadOnlySetting,
  readSettingsVersion,
  setReadOnly,
  type UnendableSession,
} from "../../../postgres/read-only";
import { listLockers } from "../../../upstream/blockers";
import { listWriters, readDatabaseKey } from "../../../upstream/cutover/writers";
import { readPositionForWait } from "../../../upstream/position";
import { pause } from "../../common/waiting";
import type { JobHost } from "../job-host";
import type { JobSession } from "../job-session";
import { isAccepted } from "./accepted";
import { Blocked, type Checklist } from "./checklist";

const WATCH_MS = 1000;
const SAMPLE_MS = 20;
const WRITERS_SHOWN_MAX = 100;
/** A session that leaves within this time, as a monitor's probe does, stands in nobody's way. */
const LASTING_MS = 2000;
/** As long as a dump would wait for the lock. */
const LOCK_WAIT_MS = 5000;
const SUPERUSER_SESSIONS = "superuser_sessions";

export function describeWriters(writers: readonly Writer[]): string {
  return someNames(
    writers.map(
      ({ pid, role, application }) =>
        `${pid === null ? "prepared transaction" : `process ${pid}`} (${[role, application].filter(Boolean).join(", ")})`,
    ),
  );
}

export function writesGoOn(writers: readonly Writer[], werePaused: boolean): Blocked {
  const remedy = werePaused
    ? "These sessions override read-only mode or cannot be ended. Stop them yourself, then start again."
    : "Stop the application first, or start the cutover with stop_writers.";
  return new Blocked({
    code: "writers_active",
    message: `The upstream is still being written to${writers.length > 0 ? `, by ${describeWriters(writers)}` : ""}.`,
    hint: writers.some(({ pid }) => pid === null)
      ? "Tidemark cannot end a prepared transaction. Run COMMIT PREPARED or ROLLBACK PREPARED, then start again."
      : remedy,
  });
}

/** Above every commit that is visible on the primary now. */
export async function readPrimaryPosition(session: JobSession, signal: AbortSignal): Promise<Lsn> {
  return (await session.connections.primaries.use(signal, readPositionForWait)).position;
}

export function readWriters(session: JobSession, signal: AbortSignal): Promise<Writer[]> {
  return session.connections.primaries.use(signal, listWriters);
}

/** Samples the writers for a moment. A short transaction may slip between samples, but not past the stream. */
export async function watchWriters(session: JobSession, signal: AbortSignal): Promise<Writer[]> {
  const seen = new Map<string, Writer>();
  for (const untilMs = performance.now() + WATCH_MS; performance.now() < untilMs;) {
    for (const writer of await readWriters(session, signal)) seen.set(JSON.stringify(writer), writer);
    await pause(SAMPLE_MS, signal);
  }
  return [...seen.values()].slice(0, WRITERS_SHOWN_MAX);
}

/** Those that `list` gives now, and still gives after a while. */
async function lasting<One>(list: () => Promise<One[]>, signal: AbortSignal, forMs = LASTING_MS): Promise<One[]> {
  let left = await list();
  for (const untilMs = performance.now() + forMs; left.length > 0 && performance.now() < untilMs;) {
    await pause(SAMPLE_MS, signal);
    const earlier = new Set(left.map((one) => JSON.stringify(one)));
    left = (await list()).filter((one) => earlier.has(JSON.stringify(one)));
  }
  return left;
}

/** A dump would fail on such a lock too, but could not say whose it is. */
export async function refuseLockers(session: JobSession, signal: AbortSignal): Promise<void> {
  const lockers = await lasting(() => session.connections.primaries.use(signal, listLockers), signal, LOCK_WAIT_MS);
  if (lockers.length > 0)
    throw new Blocked({
      code: "waiting_for_transactions",
      message: `The schema cannot be read while these upstream transactions lock tables: ${someNames(lockers.map(({ holder }) => holder))}.`,
      hint: "Commit or end them, then start again.",
    });
}

function cannotStop(message: string, remedy: string): Blocked {
  return new Blocked({
    code: "cannot_stop_writers",
    message,
    hint: `${remedy}, or stop the writers yourself and leave stop_writers out.`,
  });
}

function superusersNote(sessions: readonly Writer[]): NotCarried {
  return {
    code: "superuser_sessions",
    message: `Tidemark cannot end a superuser's sessions, which can go on writing to the upstream: ${describeWriters(sessions)}.`,
    sql: `-- In the upstream, as a superuser:\n${sessions.map(({ pid }) => `SELECT pg_terminate_backend(${String(pid)});`).join("\n")}`,
  };
}

function overridesNote(roles: readonly { role: string; sql: string }[]): NotCarried {
  return {
    code: "read_only_overridden",
    message: `These roles have a default_transaction_read_only of their own, so their new sessions can write to the upstream: ${someNames(roles.map(({ role }) => role))}.`,
    sql: `-- In the upstream:\n${roles.map(({ sql }) => sql).join("\n")}`,
  };
}

function refuseUnendable(session: JobSession, sessions: readonly UnendableSession[]): void {
  const plain = sessions.filter(({ isSuperuser }) => !isSuperuser);
  if (plain.length > 0)
    throw cannotStop(`Tidemark's role may not end ${describeWriters(plain)}.`, "GRANT pg_signal_backend to it");
  if (sessions.length > 0 && !isAccepted(session, SUPERUSER_SESSIONS))
    throw cannotStop(superusersNote(sessions).message, `End them, accept ${SUPERUSER_SESSIONS} if they never write`);
}

/** Throws unless the pause can stop every writer, or the request accepts those that it cannot. Gives whether there are such. */
export async function checkMayStopWriters(list: Checklist, session: JobSession, signal: AbortSignal): Promise<boolean> {
  const { upstream_url, primary_url } = session.definition;
  return session.connections.primaries.use(signal, async (primary) => {
    const unendable = await lasting(() => listUnendable(primary), signal);
    const superusers = unendable.filter(({ isSuperuser }) => isSuperuser);
    const roles = await listOverridingRoles(primary);
    const overrides = roles.length > 0 ? [overridesNote(roles)] : [];
    list.notCarried([...(superusers.length > 0 ? [superusersNote(superusers)] : []), ...overrides]);

    if (parseConnectionString(primary_url ?? upstream_url).sessionKind === "read-write")
      throw cannotStop(
        "With target_session_attrs=read-write, Tidemark could not reach a read-only upstream.",
        "Use target_session_attrs=primary",
      );
    if (!(await ownsDatabase(primary)))
      throw cannotStop(
        "Only the upstream database's owner may make it read-only.",
        "Make Tidemark's role a member of the owner",
      );
    refuseUnendable(session, unendable);
    for (const { code, message } of overrides)
      if (!isAccepted(session, code))
        throw cannotStop(message, `Reset that setting, accept ${code} if they never write`);
    const prepared = await lasting(async () => (await listWriters(primary)).filter(({ pid }) => pid === null), signal);
    if (prepared.length > 0) throw writesGoOn(prepared, true);
    return superusers.length + roles.length > 0;
  });
}

/** The setting is read first: another source stores its stop before it changes that. */
async function describeStop(host: JobHost, primary: Connection): Promise<WritersStop> {
  const setting = await readReadOnlySetting(primary);
  const databaseKey = await readDatabaseKey(primary);
  const [other] = meansReadOnly(setting) ? await host.ask((link) => link.readOtherStoppers(databaseKey)) : [];
  return { previous: other ? other.previous : setting, databaseKey };
}

/** What it takes to undo a stop with no store. */
export interface OwnStop {
  previous: WritersStop["previous"];
  /** Differs once anybody has set the database's settings again, as another source's stop does. */
  settingsVersion: string | null;
}

/** What is needed to undo it is stored first. Gives what it has done. */
export async function stopWriters(
  run: { host: JobHost; ownStop: OwnStop | null },
  session: JobSession,
  signal: AbortSignal,
): Promise<string> {
  const { host } = run;
  const { writersStopped } = await host.ask((link) => link.readCutoverState());
  const sparesSuperusers = isAccepted(session, SUPERUSER_SESSIONS);
  return session.connections.primaries.use(signal, async (primary) => {
    const listInTheWay = async (): Promise<UnendableSession[]> =>
      (await listUnendable(primary)).filter(({ isSuperuser }) => !(isSuperuser && sparesSuperusers));
    // Before, so that nobody is stopped in vain, and after, for one that came in between.
    refuseUnendable(session, await lasting(listInTheWay, signal));
    const stop = writersStopped ?? (await describeStop(host, primary));
    if (!writersStopped) await host.save({ state: { writersStopped: stop } });
    const { previous, databaseKey } = stop;
    const others = databaseKey === undefined ? [] : await host.ask((link) => link.readOtherStoppers(databaseKey));
    await primary.transaction(async () => {
      await alterReadOnly(primary, "on");
      run.ownStop = others.length > 0 ? null : { previous, settingsVersion: await readSettingsVersion(primary) };
    }, "BEGIN READ WRITE");
    await endEarlierSessions(primary);
    refuseUnendable(session, await lasting(listInTheWay, signal));
    const spared = sparesSuperusers ? await listUnendable(primary) : [];
    return `The upstream is read-only, and its sessions were ended${spared.length > 0 ? `, except ${describeWriters(spared)}` : ""}.`;
  });
}

export async function undoOwnStop({ worker }: JobHost, stop: OwnStop, signal: AbortSignal): Promise<void> {
  const { upstream_url, primary_url } = worker.assignment.definition;
  await Connection.using(primary_url ?? upstream_url, { applicationName: "tidemark", signal }, async (primary) => {
    if ((await readSettingsVersion(primary)) === stop.settingsVersion) await setReadOnly(primary, stop.previous);
  });
}

/** Needs no session. Gives what has become of the upstream, or null if its writers had not been stopped. */
export async function letWritersBack(host: JobHost): Promise<string | null> {
  const { writersStopped } = await host.ask((link) => link.readCutoverState());
  if (!writersStopped) return null;
  const others = await host.ask((link) => link.leaveStopToOthers());
  if (others.length > 0)
    return `The upstream stays read-only for the cutover of ${someNames(others.map(({ name }) => name))}.`;
  const { upstream_url, primary_url } = host.worker.assignment.definition;
  await Connection.using(primary_url ?? upstream_url, { applicationName: "tidemark", signal: host.signal }, (primary) =>
    setReadOnly(primary, writersStopped.previous),
  );
  await host.save({ state: { writersStopped: null } });
  return meansReadOnly(writersStopped.previous)
    ? "The upstream was read-only before, and stays so."
    : "The upstream takes writes again.";
}
