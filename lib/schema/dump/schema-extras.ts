/** Names what only the destination has. It blocks where it opens the upstream's tables or acts on writes to them. No I/O. */
import { someNames } from "../../domain/format";
import type { ProblemCode } from "../../domain/problem-codes";
import { dropSql, groupBy, isTriggerState, nameOf, reach, ROUTINES, tagOf, wordsOf } from "./dump-text";
import type { DestinationSchema, Draft, PresentObject } from "./plan-types";
import { grantStatements, revocationOf } from "./roles";
import { runsAsOwner } from "./row-guards";
import type { Removals } from "./schema-removals";

const ACTS_ON_WRITES = ["TRIGGER", "RULE", "CONSTRAINT", "FK CONSTRAINT"];
/** Not worth a word, or said with their subject. */
const UNNAMED = ["COMMENT", "SECURITY LABEL", "DEFAULT", "SEQUENCE OWNED BY", "INDEX ATTACH", "TABLE ATTACH"];
const INHERITS = /^INHERITS \(/m;
const ATTACHMENT = /^ALTER TABLE ONLY (.*?) ATTACH PARTITION ((?:"[^"]*"|[^" ])+) /s;

interface Harm {
  reason: string;
  sql: string;
}

export function noteExtra(draft: Draft, subject: string, { reason, sql }: Harm): void {
  const message = `Only the destination has ${subject}, which ${reason}.`;
  draft.notCarried.push({ code: "only_in_destination", message, sql });
  draft.differences.push({ message, serious: true });
}

class Extras {
  private readonly byId: Map<number, PresentObject>;
  private readonly grants: Map<number, PresentObject[]>;
  private readonly relations: Set<string | null>;
  private readonly tableNames: string[];
  private readonly routineNames: Set<string>;

  /** `shared`: by id, the destination's objects that stand for carried ones. */
  constructor(
    private readonly destination: DestinationSchema,
    private readonly shared: ReadonlySet<number>,
    private readonly draft: Draft,
  ) {
    const { objects } = destination;
    this.byId = new Map(objects.map((object) => [object.id, object]));
    this.grants = groupBy(objects, ({ type, needs }) => (type === "ACL" ? needs : []));
    const tables = draft.carried.filter(({ type }) => type === "TABLE" || type.endsWith("VIEW"));
    this.relations = new Set(objects.filter(({ id }) => shared.has(id)).map(({ relation }) => relation));
    this.tableNames = tables.map((table) => nameOf(table).name);
    const routines = draft.carried.filter(({ type }) => ROUTINES.includes(type));
    this.routineNames = new Set(routines.map((routine) => JSON.stringify(nameOf(routine))));
  }

  isOnSharedRelation({ relation }: PresentObject): boolean {
    return relation !== null && this.relations.has(relation);
  }

  /** Where a table is an export itself, its partitions in the destination are the user's own arrangement. */
  harmOf(object: PresentObject): Harm | null {
    const { type, sql, identity } = object;
    const drop = (reason: string): Harm => ({ reason, sql: dropSql(object) });
    const tables = this.needsOf(object).filter(({ id, type }) => type === "TABLE" && this.shared.has(id));
    if (this.isOnSharedRelation(object)) {
      if (type === "POLICY") return drop("decides who may use the rows of an upstream table");
      if (ACTS_ON_WRITES.includes(type) || sql.startsWith("CREATE UNIQUE INDEX"))
        return drop("acts on writes to an upstream table");
    }
    if (type === "FK CONSTRAINT" && tables.length > 0) return drop("acts on writes to an upstream table");
    if (type === "CHECK CONSTRAINT" && object.relation === null && object.needs.some((id) => this.shared.has(id)))
      return drop("acts on writes to an upstream domain");
    const reason = "adds its rows to an upstream table";
    if (type === "TABLE" && INHERITS.test(sql) && tables.length > 0)
      return {
        reason,
        sql: tables.map((parent) => `ALTER TABLE ${identity} NO INHERIT ${parent.identity};`).join("\n"),
      };
    const [, parent = "", partition = ""] = type === "TABLE ATTACH" ? (ATTACHMENT.exec(sql) ?? []) : [];
    if (
      this.relations.has(parent) &&
      this.draft.carried.some(({ relation, sql }) => relation === parent && /^PARTITION BY /m.test(sql))
    )
      return { reason, sql: `ALTER TABLE ${parent} DETACH PARTITION ${partition};` };
    if (ROUTINES.includes(type) && this.routineNames.has(JSON.stringify(nameOf(object))))
      return drop("can take the calls of the upstream's routine of that name");
    const revocations = runsAsOwner(object) && this.readsTables(object) ? this.revocationsOf(object) : [];
    return revocations.length > 0
      ? { reason: "opens upstream tables to other roles", sql: revocations.join("\n") }
      : null;
  }

  private needsOf({ needs }: PresentObject): PresentObject[] {
    return needs.flatMap((id) => this.byId.get(id) ?? []);
  }

  private readsTables(object: PresentObject): boolean {
    return [...reach([object], (one) => (one.type === "TABLE" ? [] : this.needsOf(one)))].some((one) => {
      if (!ROUTINES.includes(one.type)) return this.isOnSharedRelation(one);
      const words = wordsOf(one);
      return words.has("execute") || this.tableNames.some((name) => words.has(name));
    });
  }

  private revocationsOf({ id, type, identity, owner, sql }: PresentObject): string[] {
    // Nobody can call these.
    if (/\) RETURNS (event_)?trigger\n/.test(sql)) return [];
    const statements = (this.grants.get(id) ?? []).flatMap((entry) => grantStatements(entry.sql));
    const isOurs = (one: string): boolean =>
      [owner?.role, this.destination.role].some((role) => one.endsWith(` TO ${String(role)};`));
    const isOpen = ROUTINES.includes(type) && !statements.some((one) => one.endsWith(" FROM PUBLIC;"));
    return [
      ...statements.filter((one) => one.startsWith("GRANT ") && !isOurs(one)).map(revocationOf),
      ...(isOpen ? [`REVOKE ALL ON ${type} ${identity} FROM PUBLIC;`] : []),
    ];
  }
}

/** `others`: harmless things for the same list that have no entry in a dump. */
export function planExtras(
  extras: readonly PresentObject[],
  context: { destination: DestinationSchema; shared: ReadonlySet<number>; removals: Removals; draft: Draft },
  others: readonly string[],
): void {
  const { destination, shared, removals, draft } = context;
  const judge = new Extras(destination, shared, draft);
  const ownRelations = new Set(
    extras.filter(({ type }) => type === "TABLE" || type.endsWith("VIEW")).map(({ relation }) => relation),
  );
  const ownTables = new Set(extras.filter(({ type }) => type === "TABLE").map(({ id }) => id));
  // An interrupted cutover has given the partitions their keys, and their parent not yet.
  const leafKeys = new Set(
    draft.carried.flatMap(({ foreignKey: key }) => key?.leaves?.map((leaf) => `${key.name} on ${leaf}`) ?? []),
  );
  const harmless = [...others];
  const moved: string[] = [];
  for (const object of extras) {
    const { id, type, label, relation, identity, needs, sql } = object;
    const isListed = removals.dropped.has(id) || removals.moved.has(id);
    if (isListed && !UNNAMED.includes(type))
      draft.differences.push({
        message: `The upstream has dropped ${label}. A cutover puts it away.`,
        serious: type === "POLICY",
      });
    if (removals.moved.has(id) && !removals.dropped.has(id)) moved.push(label);
    if (isListed || leafKeys.has(identity)) continue;
    if (judge.isOnSharedRelation(object) && (type === "ROW SECURITY" || isTriggerState(object))) {
      const undo =
        type === "TRIGGER"
          ? `ENABLE TRIGGER ${identity.slice(0, -` on ${String(relation)}`.length)}`
          : "DISABLE ROW LEVEL SECURITY";
      draft.opening.push({ object, kind: "remove", sql: `ALTER TABLE ${String(relation)} ${undo};` });
      draft.differences.push({ message: `The destination has another ${label}.`, serious: true });
      continue;
    }
    const harm = destination.living.has(tagOf(object)) && type !== "TABLE ATTACH" ? null : judge.harmOf(object);
    const isPart =
      (ownRelations.has(relation) && relation !== identity) ||
      (type === "SEQUENCE" && sql.startsWith("ALTER ") && needs.some((need) => ownTables.has(need)));
    if (harm) noteExtra(draft, label, harm);
    else if (!UNNAMED.includes(type) && !isPart && label !== "SCHEMA public") harmless.push(label);
  }
  for (const subject of harmless)
    draft.differences.push({ message: `Only the destination has ${subject}.`, serious: false });
  const note = (code: ProblemCode, text: string, names: readonly string[]): void => {
    for (const group of groupBy(names, (name) => [name.split(" ")[0]]).values())
      draft.notCarried.push({ code, message: `${text}: ${someNames(group)}.`, sql: null, blocks: false });
  };
  note("only_in_destination", "Only the destination has these, which stay", harmless);
  note("dropped_upstream", "The upstream has dropped these, so they go to the schema tidemark_saved", moved);
}
