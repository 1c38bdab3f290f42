/** Tables to swap, and a reader who watches that. */
import { setTimeout } from "node:timers/promises";
import { listEvents } from "../../lib/operations/monitoring/list-events";
import type { Pair } from "../support/rig";
import { until } from "../support/until";

const READ_INTERVAL_MS = 10;

export async function eventsOf(pair: Pair, wanted: string) {
  return (await listEvents(pair.store, pair.name, { limit: 200 })).events.filter(({ code }) => code === wanted);
}

/** Reads as `reader` until it is stopped, and gives the different answers and errors that it got. */
export async function keepReading(pair: Pair, sql: string) {
  const session = await pair.down.session("SET ROLE reader");
  const seen = new Set<string>();
  const read = () =>
    session.query(sql).then(
      ({ rows }) => seen.add(String(Object.values(rows[0]))),
      (error: unknown) => seen.add((error as Error).message),
    );
  const state = { isStopped: false };
  session.on("end", () => (state.isStopped = true));
  await read();
  const reading = (async () => {
    while (!state.isStopped) await Promise.all([read(), setTimeout(READ_INTERVAL_MS)]);
  })();
  return async () => {
    state.isStopped = true;
    await reading;
    await read();
    return [...seen];
  };
}

/** Gate 1 stops the destination's DDL that matches the first pattern, and so on, each until it is opened. */
export async function gatesAt(pair: Pair, ...patterns: string[]) {
  const stops = patterns.map(
    (pattern, place) =>
      `IF current_query() ~ '${pattern}' THEN PERFORM pg_advisory_xact_lock_shared(${place + 1}); END IF;`,
  );
  await pair.down.query(`
    CREATE FUNCTION gate() RETURNS event_trigger LANGUAGE plpgsql SET lock_timeout = 0 AS $$ BEGIN ${stops.join("")} END $$;
    CREATE EVENT TRIGGER gate ON ddl_command_end EXECUTE FUNCTION gate(); ALTER EVENT TRIGGER gate ENABLE ALWAYS`);
  const keeper = await pair.down.session(`SELECT pg_advisory_lock(generate_series(1, ${patterns.length}))`);
  const waiter = (gate: number) =>
    pair.down.value(`SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objid = ${gate} AND NOT granted`);
  return {
    waiter,
    reached: (gate: number) => until(`the worker stands at gate ${gate}`, () => waiter(gate)),
    open: (gate: number) => keeper.query(`SELECT pg_advisory_unlock(${gate})`),
  };
}

export const rowsOf = (name: string, count: number) =>
  `CREATE TABLE ${name} (id serial PRIMARY KEY, v int); INSERT INTO ${name} (v) SELECT generate_series(1, ${count});`;

export const readersOf = (name: string) =>
  `CREATE VIEW of_${name} AS SELECT id, v FROM ${name}; GRANT SELECT ON ${name}, of_${name} TO reader;`;

export const countsOf = (name: string) =>
  `SELECT (SELECT count(*) FROM of_${name}) AS viewed, (SELECT count(*) FROM ${name})`;

export const inParts = (name: string, count: number, leaf = name) => `
  CREATE TABLE ${name} (id serial PRIMARY KEY, v int NOT NULL) PARTITION BY HASH (id); CREATE INDEX by_v_of_${name} ON ${name} (v);
  ${[0, 1, 2].map((n) => `CREATE TABLE ${leaf}_${n} PARTITION OF ${name} FOR VALUES WITH (MODULUS 3, REMAINDER ${n});`).join("")}
  INSERT INTO ${name} (v) SELECT generate_series(1, ${count});`;
