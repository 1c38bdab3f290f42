/** Finds the sequences whose positions the pause could not carry. */
import { readSequenceRecords } from "../../../destination/sequences";
import { someNames } from "../../../domain/format";
import type { NotCarried, UpstreamObject } from "../../../domain/jobs/cutover";
import type { Connection } from "../../../postgres/connection";
import { quoteIdentifier } from "../../../postgres/quote";
import { readRole } from "../../../postgres/sessions";
import { listSequences } from "../../../schema/read/sequences";
import { readSequencePositions } from "../../../upstream/sequences";
import { describeTroubles } from "../../common/sequence-troubles";
import { unlessAborted } from "../../common/waiting";
import type { JobSession } from "../job-session";

interface Lacking {
  role: string;
  sequences: { schema: string; sqlName: string }[];
}

/** USAGE serves for a followed sequence, once that has given a value. */
async function findUnreadable(primary: Connection, wanted: Set<number>, followed: Set<number>): Promise<Lacking> {
  const doubtful = (await listSequences(primary)).filter(({ oid, access }) => wanted.has(oid) && access !== "select");
  const usable = doubtful.filter(({ oid, access }) => access === "usage" && followed.has(oid));
  const positions = await readSequencePositions(primary, usable, () => "glance");
  return { role: await readRole(primary), sequences: doubtful.filter(({ oid }) => !positions.has(oid)) };
}

async function findUnsettable(destination: Connection, oids: number[], names: string[]): Promise<Lacking> {
  const sequences = await destination.rows<Lacking["sequences"][number]>(
    `SELECT nspname AS schema, name AS "sqlName"
     FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = relnamespace,
       format('%I.%I', nspname, relname) name
     WHERE (c.oid = ANY ($1::oid[]) OR name = ANY ($2::text[])) AND NOT (has_schema_privilege(relnamespace, 'USAGE')
       AND has_sequence_privilege(seqrelid, 'SELECT') AND has_sequence_privilege(seqrelid, 'UPDATE')) ORDER BY 2`,
    [oids, names],
  );
  return { role: await readRole(destination), sequences };
}

function lackNote(side: string, privileges: string, { role, sequences }: Lacking): NotCarried[] {
  if (sequences.length === 0) return [];
  const names = sequences.map(({ sqlName }) => sqlName);
  const schemas = [...new Set(sequences.map(({ schema }) => quoteIdentifier(schema)))];
  return [
    {
      code: "sequence_position",
      message: `In the ${side}, the role ${role} lacks ${privileges} on ${someNames(names)}. Without its position a sequence repeats values.`,
      sql: [
        `-- In the ${side}, as the owner:`,
        ...schemas.map((schema) => `GRANT USAGE ON SCHEMA ${schema} TO ${role};`),
        ...names.map((name) => `GRANT ${privileges} ON SEQUENCE ${name} TO ${role};`),
      ].join("\n"),
    },
  ];
}

export async function inspectSequences(
  session: JobSession,
  destination: Connection,
  carried: readonly UpstreamObject[],
  signal: AbortSignal,
): Promise<NotCarried[]> {
  const troubles = await unlessAborted(session.sequences.nextRound(), signal);
  const records = await readSequenceRecords(destination, session.worker.assignment.id);
  const followed = new Set(records.map(({ upstreamOid }) => upstreamOid));
  const dumped = carried.filter(({ type }) => type === "SEQUENCE");
  const wanted = new Set([...followed, ...troubles.keys(), ...dumped.map(({ oid }) => oid)]);
  const unreadable = await session.connections.primaries.use(signal, (primary) =>
    findUnreadable(primary, wanted, followed),
  );
  const unsettable = await findUnsettable(
    destination,
    records.map(({ target }) => target),
    dumped.flatMap(({ relation }) => relation ?? []),
  );
  const named = new Set([...unreadable.sequences, ...unsettable.sequences].map(({ sqlName }) => sqlName));
  const others = new Map([...troubles].filter(([, { name }]) => !named.has(name)));
  const message = `Sequences cannot be brought up to date: ${describeTroubles(others)}.`;
  const remedy = { text: "Remove the cause that is given with each name. A lock goes when its transaction ends." };
  return [
    ...lackNote("upstream", "SELECT", unreadable),
    ...lackNote("destination", "SELECT, UPDATE", unsettable),
    ...(others.size > 0 ? [{ code: "sequence_position", message, sql: null, remedy } as const] : []),
  ];
}
