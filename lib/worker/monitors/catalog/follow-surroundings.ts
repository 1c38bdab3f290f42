import { isDeepStrictEqual } from "node:util";
import type { Connection } from "../../../postgres/connection";
import { sqlStateOf } from "../../../postgres/sqlstate";
import { PINNED_SURROUNDINGS, enterSql, readSurroundings, type Surroundings } from "../../../postgres/surroundings";
import type { SourceScope } from "../../ledger/scope";

const lastRead = new WeakMap<SourceScope, Surroundings>();

async function accepts(destination: Connection, surroundings: Surroundings): Promise<boolean> {
  try {
    await destination.execute(enterSql(surroundings));
    return true;
  } catch (error) {
    if (sqlStateOf(error)?.startsWith("22")) return false;
    throw error;
  }
}

/** A schema whose name the destination's encoding lacks cannot exist there, and so is not missed. */
async function usablePart(destination: Connection, found: Surroundings): Promise<Surroundings> {
  if (await accepts(destination, found)) return found;
  const schemas = [];
  for (const schema of found.schemas)
    if (await accepts(destination, { ...PINNED_SURROUNDINGS, schemas: [schema] })) schemas.push(schema);
  const usable = { ...found, schemas };
  return (await accepts(destination, usable)) ? usable : { ...PINNED_SURROUNDINGS, schemas };
}

/** Gives the session's connections the present time zone and search path of the upstream's database. */
export async function followSurroundings(session: SourceScope): Promise<void> {
  const { connections, worker, signal } = session;
  const found = await connections.catalog(readSurroundings);
  if (isDeepStrictEqual(found, lastRead.get(session))) return;
  connections.surroundings = await connections.writers.use(signal, (writer) => usablePart(writer, found));
  lastRead.set(session, found);
  if (connections.surroundings.timeZone === found.timeZone) worker.warnings.delete("time zone");
  else
    worker.warnings.set("time zone", {
      code: "time_zone_unknown",
      message: `The destination's server does not know the upstream's time zone, ${found.timeZone}, so checks and generated columns run in UTC there.`,
      hint: "Install that zone's data on the destination's server, then pause and resume the source. Or give the upstream's database a name of the zone that both know.",
    });
}
