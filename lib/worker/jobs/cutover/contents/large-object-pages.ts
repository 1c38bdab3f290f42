/** Lists, hashes and copies large objects, a bounded number and a bounded piece at a time. */
import type { Grant } from "../../../../domain/jobs/cutover";
import { MIB } from "../../../../domain/limits";
import type { Connection } from "../../../../postgres/connection";
import { grantsSql } from "../../../../upstream/cutover/contents";

/** A transaction holds a lock for each object that it removes or alters. */
export const OBJECTS_PER_PAGE = 500;
const PIECE_BYTES = 4 * MIB;
const INV_READ = 0x40000;
const SEEK_END = 2;
const FUNCTIONS = [
  ...["lo_open(oid, int)", "lo_lseek64(int, bigint, int)", "lo_get(oid, bigint, int)"],
  ...["lo_create(oid)", "lo_put(oid, bigint, bytea)", "lo_unlink(oid)"],
];

const ACL_SQL = "coalesce(lomacl, acldefault('L', lomowner))";
const OBJECTS_SQL = `
  SELECT m.oid, pg_get_userbyid(lomowner) AS owner, ${grantsSql(ACL_SQL)} AS grants, description AS comment,
    CASE WHEN current_setting('is_superuser')::bool OR current_setting('lo_compat_privileges')::bool OR EXISTS (
        SELECT FROM aclexplode(${ACL_SQL}) WHERE privilege_type = 'SELECT' AND (grantee = 0 OR pg_has_role(grantee, 'USAGE')))
      THEN lo_lseek64(lo_open(m.oid, ${INV_READ}), 0, ${SEEK_END})::float8 END AS bytes
  FROM pg_largeobject_metadata m
    LEFT JOIN pg_description ON (objoid, classoid, objsubid) = (m.oid, 'pg_largeobject'::regclass::oid, 0)
  WHERE m.oid = ANY ($1) ORDER BY m.oid`;

export interface LargeObject {
  oid: number;
  owner: string;
  grants: Grant[];
  comment: string | null;
  /** Null where the role may not read it. */
  bytes: number | null;
}

export async function* pagesOfOids(connection: Connection): AsyncGenerator<number[]> {
  for (let after: number | undefined = 0; after !== undefined;) {
    const { oids }: { oids: number[] } = await connection.row(
      `SELECT ARRAY(SELECT oid FROM pg_largeobject_metadata WHERE oid > $1 ORDER BY oid LIMIT ${OBJECTS_PER_PAGE}) AS oids`,
      [after],
    );
    if (oids.length > 0) yield oids;
    after = oids.at(-1);
  }
}

/** A hardened server takes these from PUBLIC. */
export async function findForbiddenFunctions(connection: Connection): Promise<string[]> {
  const rows = await connection.rows<{ name: string }>(
    "SELECT name FROM unnest($1::text[]) name WHERE NOT has_function_privilege(name, 'EXECUTE')",
    [FUNCTIONS],
  );
  return rows.map(({ name }) => name);
}

/** A query for the bytes of the objects in `metadata`, which follows FROM. */
export function piecesSql(metadata: string): string {
  return `SELECT oid, owner, start, lo_get(oid, start, ${PIECE_BYTES}) AS bytes
  FROM (SELECT oid, lomowner::regrole::text AS owner FROM ${metadata}) objects,
    generate_series(0, lo_lseek64(lo_open(oid, ${INV_READ}), 0, ${SEEK_END}), ${PIECE_BYTES}) start`;
}

export async function findAbsent(connection: Connection, oids: readonly number[]): Promise<number[]> {
  const rows = await connection.rows<{ oid: number }>(
    "SELECT unnest($1::oid[]) AS oid EXCEPT SELECT oid FROM pg_largeobject_metadata WHERE oid = ANY ($1)",
    [oids],
  );
  return rows.map(({ oid }) => oid);
}

export function describeObjects(connection: Connection, oids: readonly number[]): Promise<LargeObject[]> {
  return connection.rows<LargeObject>(OBJECTS_SQL, [oids]);
}

/** By OID, of those that can be read. Their bytes stay on the server. */
export async function hashObjects(
  connection: Connection,
  objects: readonly LargeObject[],
): Promise<Map<number, string>> {
  const readable = objects.filter(({ bytes }) => bytes !== null);
  if (readable.length === 0) return new Map();
  const rows = await connection.rows<{ oid: number; hash: string }>(
    `SELECT oid, (SELECT encode(sha256(string_agg(sha256(lo_get(oid, start, ${PIECE_BYTES})), '' ORDER BY start)), 'base64')
       FROM generate_series(0, bytes, ${PIECE_BYTES}) start) AS hash
     FROM unnest($1::oid[], $2::int8[]) given (oid, bytes)`,
    [readable.map(({ oid }) => oid), readable.map(({ bytes }) => bytes)],
  );
  return new Map(rows.map(({ oid, hash }) => [oid, hash]));
}

export async function unlinkObjects(destination: Connection, oids: readonly number[]): Promise<void> {
  await destination.execute("SELECT lo_unlink(oid) FROM pg_largeobject_metadata WHERE oid = ANY ($1)", [oids]);
}

/** Small objects travel together, and a large one in pieces. */
export async function copyObjects(
  upstream: Connection,
  destination: Connection,
  objects: readonly LargeObject[],
): Promise<void> {
  const oids = objects.map(({ oid }) => oid);
  await unlinkObjects(destination, oids);
  await destination.execute("SELECT lo_create(oid) FROM unnest($1::oid[]) oid", [oids]);
  let batch = { oids: [] as number[], starts: [] as number[], bytes: 0 };
  const flush = async (): Promise<void> => {
    const pieces = await upstream.rows<{ piece: Buffer }>(
      `SELECT lo_get(oid, start, ${PIECE_BYTES}) AS piece
       FROM unnest($1::oid[], $2::int8[]) WITH ORDINALITY given (oid, start, place) ORDER BY place`,
      [batch.oids, batch.starts],
    );
    await destination.execute(
      "SELECT lo_put(oid, start, piece) FROM unnest($1::oid[], $2::int8[], $3::bytea[]) given (oid, start, piece)",
      [batch.oids, batch.starts, pieces.map(({ piece }) => piece)],
    );
    batch = { oids: [], starts: [], bytes: 0 };
  };
  for (const { oid, bytes } of objects)
    for (let start = 0; start < Number(bytes); start += PIECE_BYTES) {
      batch.oids.push(oid);
      batch.starts.push(start);
      batch.bytes += Math.min(PIECE_BYTES, Number(bytes) - start);
      if (batch.bytes >= PIECE_BYTES) await flush();
    }
  if (batch.bytes > 0) await flush();
}
