import { quoteIdentifier, quoteName, type QualifiedName } from "../../postgres/quote";
import type { CheckDefinition } from "./definition-types";

/** As one statement, which reads the rows once. */
export function addChecksSql(table: QualifiedName, checks: readonly CheckDefinition[]): string[] {
  const clauses = checks.map(({ name, clause }) => `ADD CONSTRAINT ${quoteIdentifier(name)} ${clause}`);
  return clauses.length > 0 ? [`ALTER TABLE ${quoteName(table)} ${clauses.join(", ")}`] : [];
}
