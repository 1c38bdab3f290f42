/**
 * Large objects, with their owners, grants and comments.
 *
 * Only a superuser can see which have changed. So a pass hashes them on both servers and copies those that differ: one
 * before the pause moves the bulk, and one in it the rest. Each page is read in one snapshot, and written in one transaction.
 */
import { createHash } from "node:crypto";
import { countOf } from "../../../../domain/format";
import type { Grant, NotCarried } from "../../../../domain/jobs/cutover";
import type { ProblemCode } from "../../../../domain/problem-codes";
import type { Connection } from "../../../../postgres/connection";
import { quoteIdentifier, quoteLiteral } from "../../../../postgres/quote";
import { silenced } from "../../../../schema/dump/event-triggers";
import { saveFirstSql } from "../../../../schema/dump/save-first";
import {
  copyObjects,
  describeObjects,
  findAbsent,
  findForbiddenFunctions,
  hashObjects,
  pagesOfOids,
  piecesSql,
  unlinkObjects,
  type LargeObject,
} from "./large-object-pages";
import { missingRole, onUpstream, ourRoleFor, quoteGrantee, refusalOf, REMOVE_THE_CAUSE, type Sides } from "./sides";

const MARK = "large object";
const IN_ONE_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
const OIDS_SHOWN_MAX = 2000;

export interface LargeObjectPass {
  count: number;
  bytes: number;
  copied: number;
  /** Of all of the upstream's, where the pass hashed them all. */
  digest: string;
  notCarried: NotCarried[];
}

function grantSql(oid: number, { grantee, privilege, grantable }: Grant): string {
  return `GRANT ${privilege} ON LARGE OBJECT ${oid} TO ${quoteGrantee(grantee)}${grantable ? " WITH GRANT OPTION" : ""};`;
}

/** An owner's own privileges are left alone, since the next pass has to read the object. */
function accessSql(wanted: LargeObject, present: LargeObject): string[] {
  const { oid, owner, comment } = wanted;
  const othersOf = (object: LargeObject): Grant[] => object.grants.filter(({ grantee }) => grantee !== object.owner);
  const grantsOf = (object: LargeObject): string[] =>
    [...new Set(othersOf(object).map((one) => grantSql(oid, one)))].sort();
  const statements = [];
  if (grantsOf(wanted).join() !== grantsOf(present).join())
    statements.push(
      ...othersOf(present).map(
        ({ grantee }) => `REVOKE ALL ON LARGE OBJECT ${oid} FROM ${quoteGrantee(grantee)} CASCADE;`,
      ),
    );
  if (owner !== present.owner) statements.push(`ALTER LARGE OBJECT ${oid} OWNER TO ${quoteIdentifier(owner)};`);
  if (statements.length > 0 || grantsOf(wanted).join() !== grantsOf(present).join())
    statements.push(...grantsOf(wanted));
  if (comment !== present.comment)
    statements.push(`COMMENT ON LARGE OBJECT ${oid} IS ${comment === null ? "NULL" : quoteLiteral(comment)};`);
  return statements;
}

function pageDigest(objects: readonly LargeObject[], hashes: ReadonlyMap<number, string>): string {
  return JSON.stringify(objects.map((object) => [object, hashes.get(object.oid)]));
}

class Pass {
  private readonly totals = { count: 0, bytes: 0, copied: 0, unreadable: 0, inTheWay: 0, others: 0 };
  private readonly digest = createHash("sha256");
  private readonly hiddenOwners = new Set<string>();
  private readonly foreignOwners = new Set<string>();
  private readonly missingRoles = new Set<string>();
  private readonly inTheWay: number[] = [];
  private refusal: string | null = null;
  private forbidden: string[] = [];

  constructor(
    private readonly sides: Sides,
    private readonly how: { writes: boolean; hashesAll: boolean },
  ) {}

  async run(): Promise<LargeObjectPass> {
    const { upstream, destination } = this.sides;
    this.forbidden = await findForbiddenFunctions(destination);
    for await (const oids of pagesOfOids(upstream))
      await upstream.transaction(() => this.carryPage(oids), IN_ONE_SNAPSHOT);
    for await (const oids of pagesOfOids(destination)) await this.removeDeleted(await findAbsent(upstream, oids));
    return { ...this.totals, digest: this.digest.digest("base64"), notCarried: this.findings() };
  }

  private async carryPage(oids: readonly number[]): Promise<void> {
    const { upstream, destination, marks, roles } = this.sides;
    const [objects, held] = await Promise.all([
      describeObjects(upstream, oids),
      this.forbidden.length > 0 ? [] : describeObjects(destination, oids),
    ]);
    const present = new Map(held.map((object) => [object.oid, object]));
    const ours = await marks.amongCarriedWhole(MARK, [...present.keys()]);
    const needsHash = ({ oid }: LargeObject): boolean =>
      this.how.hashesAll || (present.has(oid) && (this.how.writes || !ours.has(String(oid))));
    const [hashes, heldHashes] = await Promise.all([
      hashObjects(upstream, objects.filter(needsHash)),
      hashObjects(destination, held.filter(needsHash)),
    ]);
    this.digest.update(pageDigest(objects, hashes));

    const [toCopy, toAlter]: [LargeObject[], LargeObject[]] = [[], []];
    for (const object of objects) {
      const { oid, bytes } = object;
      this.totals.count++;
      this.totals.bytes += bytes ?? 0;
      const wanted = this.forOurRoles(object);
      if (bytes === null) {
        this.totals.unreadable++;
        this.hiddenOwners.add(object.owner);
        continue;
      }
      const had = present.get(oid);
      const isSame = had && hashes.get(oid) === heldHashes.get(oid);
      if (isSame && accessSql(wanted, had).length === 0) continue;
      if (had && !(roles.byName.get(had.owner)?.isHeld && (isSame || ours.has(String(oid))))) {
        if (this.totals.inTheWay++ < OIDS_SHOWN_MAX) this.inTheWay.push(oid);
      } else (isSame ? toAlter : toCopy).push(wanted);
    }
    if (toCopy.length + toAlter.length > 0) await this.write(() => this.writePage(toCopy, toAlter));
  }

  private async writePage(toCopy: readonly LargeObject[], toAlter: readonly LargeObject[]): Promise<void> {
    const { upstream, destination, marks } = this.sides;
    await copyObjects(upstream, destination, toCopy);
    await marks.add(
      MARK,
      toCopy.map(({ oid }) => oid),
    );
    const wanted = new Map([...toCopy, ...toAlter].map((object) => [object.oid, object]));
    // Read again, since default privileges may have opened a new one.
    const present = await describeObjects(destination, [...wanted.keys()]);
    const access = present.flatMap((had) => accessSql(wanted.get(had.oid) ?? had, had));
    await destination.execute(silenced(destination, access.join("\n")));
    this.totals.copied += toCopy.length;
  }

  private async removeDeleted(oids: readonly number[]): Promise<void> {
    const { destination, marks } = this.sides;
    const ours = [...(await marks.amongCarriedWhole(MARK, oids))].map(Number);
    this.totals.others += oids.length - ours.length;
    if (ours.length > 0)
      await this.write(async () => {
        await unlinkObjects(destination, ours);
        await marks.remove(MARK, ours);
      });
  }

  private async write(work: () => Promise<void>): Promise<void> {
    const { destination, marks } = this.sides;
    if (!this.how.writes || this.forbidden.length > 0) return;
    await marks.prepare();
    this.refusal = (await destination.transaction(() => refusalOf(destination, work)))?.message ?? this.refusal;
  }

  /** What the upstream's role owns, ours will, and so too what it cannot give away. */
  private forOurRoles(object: LargeObject): LargeObject {
    const { upstreamRole, roles } = this.sides;
    const isKnown = (role: string | null): boolean => {
      if (role === null || roles.byName.has(role)) return true;
      this.missingRoles.add(role);
      return false;
    };
    let owner = object.owner === upstreamRole ? roles.own : object.owner;
    if (!roles.byName.get(owner)?.isHeld) {
      if (isKnown(owner)) this.foreignOwners.add(owner);
      owner = roles.own;
    }
    const grants = object.grants
      .filter(({ grantee }) => grantee !== object.owner)
      .map((grant) => ({ ...grant, grantee: grant.grantee && ourRoleFor(grant.grantee, upstreamRole, roles) }))
      .filter(({ grantee }) => isKnown(grantee));
    return { ...object, owner, grants };
  }

  private findings(): NotCarried[] {
    const { upstreamRole, roles } = this.sides;
    const { unreadable, inTheWay, others } = this.totals;
    const items = [...this.missingRoles].map((role) =>
      missingRole(role, "its ownership of large objects and its grants on them"),
    );
    const note = (code: ProblemCode, message: string, sql: string): unknown => items.push({ code, message, sql });
    const role = quoteIdentifier(roles.own);
    const owners = [...this.hiddenOwners].map(quoteLiteral).join(", ");
    const granting = `DECLARE object oid; BEGIN FOR object IN SELECT oid FROM pg_largeobject_metadata WHERE pg_get_userbyid(lomowner) IN (${owners}) LOOP EXECUTE format('GRANT SELECT ON LARGE OBJECT %s TO %I', object, ${quoteLiteral(upstreamRole)}); END LOOP; END`;
    if (unreadable > 0)
      note(
        "large_objects",
        `Tidemark's role may not read ${countOf(unreadable, "large object")} of the upstream.`,
        onUpstream(`DO ${quoteLiteral(granting)};`),
      );
    const theirs = `pg_largeobject_metadata WHERE oid IN (${this.inTheWay.join(",")})`;
    if (inTheWay > 0)
      note(
        "large_objects",
        `The destination has ${countOf(inTheWay, "large object")} of its own where the upstream has another with that OID. The SQL moves their bytes to the schema tidemark_saved.`,
        saveFirstSql(
          role,
          [{ name: "large_objects", query: piecesSql(theirs) }],
          `SELECT lo_unlink(oid) FROM ${theirs};`,
        ),
      );
    if (this.forbidden.length > 0 && this.totals.count > 0)
      note(
        "large_objects",
        "Large objects cannot be copied: the destination's role may not call the functions that read and write them.",
        `GRANT EXECUTE ON FUNCTION ${this.forbidden.join(", ")} TO ${role};`,
      );
    if (this.refusal !== null)
      items.push({
        code: "large_objects",
        message: `Large objects could not be copied: ${this.refusal}.`,
        sql: null,
        remedy: REMOVE_THE_CAUSE,
      });
    for (const owner of this.foreignOwners)
      note(
        "owners",
        `The large objects of ${quoteIdentifier(owner)} would belong to ${quoteIdentifier(roles.own)}, which is no member of that role.`,
        `GRANT ${quoteIdentifier(owner)} TO ${quoteIdentifier(roles.own)};`,
      );
    if (others > 0)
      items.push({
        code: "other_large_objects",
        message: `Only the destination has ${countOf(others, "large object")}, which Tidemark leaves alone.`,
        sql: null,
        blocks: false,
      });
    return items;
  }
}

export function passLargeObjects(sides: Sides, how: { writes: boolean; hashesAll: boolean }): Promise<LargeObjectPass> {
  return new Pass(sides, how).run();
}

/** What a pass that hashes them all would give as its digest. */
export async function digestLargeObjects(upstream: Connection): Promise<string> {
  const digest = createHash("sha256");
  for await (const oids of pagesOfOids(upstream))
    await upstream.transaction(async () => {
      const objects = await describeObjects(upstream, oids);
      digest.update(pageDigest(objects, await hashObjects(upstream, objects)));
    }, IN_ONE_SNAPSHOT);
  return digest.digest("base64");
}

/** Whether an open transaction may have written one. Before 16 even a read-only session can, and a reader takes the same lock. */
export async function hasLargeObjectWriter(upstream: Connection): Promise<boolean> {
  const found = await upstream.execute(
    `SELECT FROM pg_locks WHERE 'pg_largeobject'::regclass IN (relation, classid) AND mode <> 'AccessShareLock'
       AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
       AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'transactionid')`,
  );
  return found > 0;
}
