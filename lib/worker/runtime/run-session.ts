import type { Connection } from "../../postgres/connection";
import { SessionConnections } from "../common/connections";
import { Stopped, connectionError, type Side } from "../common/errors";
import { childController } from "../common/waiting";
import type { WorkerContext } from "../common/worker-context";
import { CatalogWatcher } from "../monitors/catalog/watcher";
import { UpstreamProbe } from "../monitors/probe";
import { guardOf } from "../monitors/standby/horizon-guard";
import { monitorUpstream } from "../monitors/upstream";
import { runFlushes } from "../stream/flush";
import { runStream } from "../stream/run-stream";
import { attach } from "./attach";
import { Scheduler } from "./scheduler/scheduler";
import { Session } from "./session";

/** Runs until something fails or `stop` aborts, and throws the first cause. By then all its connections are cut. */
export async function runSession(
  worker: WorkerContext,
  stop: AbortSignal,
  onAttached: (session: Session) => void,
): Promise<never> {
  const controller = childController(stop);
  const { signal } = controller;
  const fail = (error: unknown): void => {
    controller.abort(error);
  };
  // Losing either ends the session at once. That also lets go of a walsender that would hold up the upstream's shutdown.
  const vital = (side: Side, connection: Connection): Connection => {
    connection.lost.addEventListener("abort", () => {
      fail(connectionError(side, connection.lost.reason));
    });
    return connection;
  };

  try {
    const guard = guardOf(worker, stop);
    const connections = new SessionConnections(worker.assignment, signal);
    const [writing, reading] = [connections.openWriter(), connections.openUpstream()];
    // If both fail, the destination's is the cause that is shown.
    reading.catch(() => undefined);
    const writer = vital("destination", await writing);
    const upstream = vital("upstream", await reading);
    let session: Session | null = null;
    const attachment = await attach(
      { worker, connections, writer, upstream, guard, signal },
      {
        countersOf: (id) => worker.countersOf(id),
        lostTrack: fail,
        announce: (event) => {
          worker.addEvent(event);
        },
        committed: (exportsChanged) => session?.committed(exportsChanged),
      },
    );
    const probe = new UpstreamProbe(upstream, worker.assignment.slot, attachment.ledger);
    session = new Session(worker, connections, probe, controller, attachment);
    const watcher = new CatalogWatcher(session);
    const checked = watcher.check();
    const streaming = runStream(session, writer, checked).catch(fail);
    await checked;
    onAttached(session);

    const loops = [
      streaming,
      runFlushes(session),
      monitorUpstream(session),
      watcher.run(),
      session.origins.run(),
      session.sequences.run(),
      session.watchPublisher.run(),
      new Scheduler(session).run(),
    ];
    await Promise.all(loops.map((loop) => loop.catch(fail)));
  } catch (error) {
    fail(error);
  }
  fail(new Stopped());
  throw signal.reason;
}
