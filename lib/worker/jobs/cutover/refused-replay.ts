/** The SQL that lets a table take its parked changes, where something of the destination's own is in their way. */
import { dropRefusingRuleSql } from "../../../destination/refusing-rule";
import { firesTriggers } from "../../../destination/writer";
import type { Connection } from "../../../postgres/connection";
import { supports } from "../../../postgres/features";
import { quoteIdentifier, quoteName } from "../../../postgres/quote";
import { readRole } from "../../../postgres/sessions";
import { holds } from "../../../schema/diff/compatibility";
import type { DestinationDefinition } from "../../../schema/read/definition-types";
import { readTargets } from "../../../schema/read/target";
import type { TargetTable } from "../../../schema/read/types";

const PRIVILEGES = ["SELECT", "INSERT", "UPDATE", "DELETE"];

/** The upstream's own rules stay: a row that breaks one shows that the table differs, which no DDL mends. */
function rulesOf({ checks, indexes, columns, prerequisites }: DestinationDefinition): string[] {
  return [
    ...[...checks, ...indexes, ...columns.filter(({ notNull }) => notNull)].map(({ name }) => name),
    ...prerequisites.filter(({ kind }) => kind === "domain check").map(({ signature }) => signature),
  ];
}

/** Only what loses no value. A column that is missing has lost them already. */
function refitSql({ columns }: DestinationDefinition, target: TargetTable): string[] {
  return target.columns.flatMap(({ name, type, required }) => {
    const alter = `ALTER TABLE ${quoteName(target)} ALTER ${quoteIdentifier(name)}`;
    const wanted = columns.find((column) => column.name === name);
    if (!wanted) return required ? `${alter} DROP NOT NULL;` : [];
    return !holds(type, wanted.type) && holds(wanted.type, type) ? `${alter} TYPE ${wanted.type};` : [];
  });
}

/** Outside a transaction. Null where no SQL can. */
export async function mendReplaySql(
  writer: Connection,
  definition: DestinationDefinition,
  failure: unknown,
): Promise<string | null> {
  const [target] = await readTargets(writer, [definition]);
  if (!target) return null;
  const role = await readRole(writer);
  const lacking = await writer.rows<{ name: string }>(
    "SELECT name FROM unnest($2::text[]) name WHERE NOT has_table_privilege($1::oid, name)",
    [target.oid, PRIVILEGES],
  );
  const statements = refitSql(definition, target);
  if (lacking.length > 0)
    statements.push(`GRANT ${lacking.map(({ name }) => name).join(", ")} ON ${quoteName(target)} TO ${role};`);
  if (target.activeTriggers.length > 0 && firesTriggers(writer))
    statements.push(
      supports(writer.major, "parameterGrants")
        ? `GRANT SET ON PARAMETER session_replication_role TO ${role};`
        : `-- Take this back after the cutover.\nALTER ROLE ${role} SUPERUSER;`,
    );
  return statements.length > 0 ? statements.join("\n") : dropRefusingRuleSql(writer, failure, rulesOf(definition));
}
