/**
 * Where the rows of a database's tables come from. No I/O.
 *
 * Each source announces in its destination, for each table that it writes, its own upstream and all that its upstream has
 * had announced for that table. So the origins of a table pass down a chain of any length, whichever Tidemarks run it, and
 * a source can tell from its two databases alone that a table's rows would come back to where they have been.
 */
import * as z from "zod";
import type { Problem } from "../problem";

/** The database that one source reads. */
const originSchema = z.object({
  sourceId: z.string(),
  sourceName: z.string(),
  slot: z.string(),
  systemIdentifier: z.string(),
  databaseOid: z.number(),
  isStandby: z.boolean(),
  /** The source is still making sure that it closes no loop, and writes nothing meanwhile. */
  isPending: z.boolean(),
});
export type Origin = z.infer<typeof originSchema>;

/** `parents` are the partitioned tables above the `tables`. */
export const announcementSchema = z.array(
  z.object({ tables: z.array(z.string()), parents: z.array(z.string()), origins: z.array(originSchema) }),
);
export type Announcement = z.infer<typeof announcementSchema>;

export interface Lineage {
  name: string;
  ancestors: readonly string[];
}

export interface DatabaseMarks {
  /** Null where the role may not read it. */
  systemIdentifier: string | null;
  databaseOid: number;
  slots: string[];
}

/** Versions differ in which names they quote. */
function unquoted(sqlName: string): string {
  return sqlName.replaceAll('"', "");
}

function distinct(origins: readonly Origin[]): Origin[] {
  const bySource = new Map(origins.map((origin) => [origin.sourceId, origin]));
  return [...bySource.values()].sort((a, b) => a.sourceId.localeCompare(b.sourceId));
}

export function announce(tables: Iterable<{ lineages: readonly Lineage[]; origins: readonly Origin[] }>): Announcement {
  const groups = new Map<string, { tables: Set<string>; parents: Set<string>; origins: Origin[] }>();
  for (const { lineages, origins } of tables) {
    const key = origins.flatMap(({ sourceId, isPending }) => [sourceId, isPending]).join();
    const group = groups.get(key) ?? { tables: new Set(), parents: new Set(), origins: distinct(origins) };
    groups.set(key, group);
    for (const { name, ancestors } of lineages) {
      group.tables.add(name);
      for (const ancestor of ancestors) group.parents.add(ancestor);
    }
  }
  return [...groups.values()].map(({ tables, parents, origins }) => ({
    tables: [...tables],
    parents: [...parents],
    origins,
  }));
}

/** What sources have announced in one database. */
export class Origins {
  private readonly byTable = new Map<string, Origin[]>();
  private readonly byParent = new Map<string, Origin[]>();

  constructor(announcement: Announcement) {
    const add = (index: Map<string, Origin[]>, name: string, origins: Origin[]): void => {
      index.set(unquoted(name), [...(index.get(unquoted(name)) ?? []), ...origins]);
    };
    for (const { tables, parents, origins } of announcement) {
      for (const name of tables) add(this.byTable, name, origins);
      for (const name of parents) add(this.byParent, name, origins);
    }
  }

  get isEmpty(): boolean {
    return this.byTable.size === 0;
  }

  /** Rows that are written to a partitioned table land in its partitions, and those of its partitions show in it. */
  of({ name, ancestors }: Lineage): Origin[] {
    if (this.isEmpty) return [];
    const written = [name, ...ancestors].flatMap((each) => this.byTable.get(unquoted(each)) ?? []);
    return distinct([...written, ...(this.byParent.get(unquoted(name)) ?? [])]);
  }
}

/** A server that was restored from another's backup has its identifiers, but not its slots. A standby's are its own. */
export function isOriginOf(origin: Origin, database: DatabaseMarks): boolean {
  return (
    origin.databaseOid === database.databaseOid &&
    origin.systemIdentifier === (database.systemIdentifier ?? origin.systemIdentifier) &&
    (origin.isStandby || database.slots.includes(origin.slot))
  );
}

/** `subject` names the tables, and `sourceName` the source that reads them in the destination. */
export function replicationLoop(subject: string, sourceName: string): Problem {
  return {
    code: "replication_loop",
    message: `The rows of ${subject} come from the destination, through the source ${sourceName}, and would go round for ever.`,
    hint: "Replicate each table one way only: leave it out of this source, or remove it from the other. A source that is gone for good is forgotten once you drop its view tidemark.origins_… in the database that it wrote to.",
  };
}
