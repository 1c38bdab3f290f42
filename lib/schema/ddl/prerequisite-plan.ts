import type { Connection } from "../../postgres/connection";
import { quoteName, sameName } from "../../postgres/quote";
import type { Prerequisite } from "../read/definition-types";
import { findObjects, type Found } from "../read/find-objects";
import { redefineSql } from "../read/redefinitions";
import { renameSql } from "./renames";
import { updateCompositeSql, updateEnumSql } from "./type-ddl";

export interface Step {
  prerequisite: Prerequisite;
  /** Null where it is missing. */
  update: string[] | null;
}

function followRenameSql(earlier: Prerequisite, object: Prerequisite): string[] {
  if (object.kind === "type") return renameSql("TYPE", earlier, object);
  if (object.table?.partitionKey) return renameSql("TABLE", earlier, object);
  if (object.kind !== "sequence") return [];
  // An owned sequence cannot move by itself. Altering the table gives it back to its column.
  const release = earlier.schema === object.schema ? [] : [`ALTER SEQUENCE ${quoteName(earlier)} OWNED BY NONE`];
  return [...release, ...renameSql("SEQUENCE", earlier, object)];
}

function updateSql(object: Prerequisite, earlier: Prerequisite | undefined, found: Found): string[] {
  if (object.labels && found.labels) {
    const present = found.labels.map(({ label }) => label);
    return updateEnumSql(object, earlier, present);
  }
  if (object.attributes && found.attributes) return updateCompositeSql(object, earlier, found.attributes);
  if (object.kind === "extension" && found.schema !== object.schema && !object.optional) return object.create;
  return earlier ? redefineSql(earlier, object) : [];
}

/** What must be made or changed, in order, so that the destination has `objects`. */
export async function planPrerequisites(
  destination: Connection,
  objects: readonly Prerequisite[],
  earlierOf: (object: Prerequisite) => Prerequisite | undefined = () => undefined,
): Promise<Step[]> {
  const found = await findObjects(destination, [...objects, ...objects.flatMap((object) => earlierOf(object) ?? [])]);
  const steps: Step[] = [];
  for (const prerequisite of objects) {
    const earlier = earlierOf(prerequisite);
    const rename = earlier && !found.has(prerequisite) ? followRenameSql(earlier, prerequisite) : [];
    const present = found.get(earlier && rename.length > 0 ? earlier : prerequisite);
    const update = present ? [...rename, ...updateSql(prerequisite, earlier, present)] : null;
    // A domain that was there may hold rows that a new check refuses: that waits until they have been merged.
    const waits =
      prerequisite.kind === "domain check" &&
      !steps.some((step) => step.prerequisite.domain && !step.update && sameName(step.prerequisite, prerequisite));
    if (update?.length !== 0 && !waits) steps.push({ prerequisite, update });
  }
  return steps;
}
