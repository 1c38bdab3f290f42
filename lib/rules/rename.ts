/** A table's definition, with the table and all that it needs under their names in the destination. No I/O. */
import { destinationSchemaOf } from "../domain/source/rules";
import { identifierOf, tokensOf } from "../domain/sql-text";
import { quoteIdentifier, quoteName, type QualifiedName } from "../postgres/quote";
import type { ColumnDefinition, Prerequisite, TableBody, TableDefinition } from "../schema/read/definition-types";
import { nameIn, partNameIn, type Naming } from "./naming";
import { renameInSql } from "./rename-sql";

function renameIfAny(sql: string | null, naming: Naming): string | null {
  return sql && renameInSql(sql, naming);
}

function renameColumn(column: ColumnDefinition, naming: Naming): ColumnDefinition {
  const { type, collation, expression, identity, ownedSequences } = column;
  return {
    ...column,
    type: renameInSql(type, naming),
    collation: renameIfAny(collation, naming),
    expression: renameIfAny(expression, naming),
    identity: identity && { ...identity, sequence: nameIn(naming, identity.sequence) },
    ownedSequences: ownedSequences.map((sequence) => nameIn(naming, sequence)),
  };
}

function renameBody<Body extends TableBody>(table: Body, naming: Naming): Body {
  const { partitionOf, replicaIdentity } = table;
  const indexName = (of: QualifiedName | null, name: string): string =>
    partNameIn(of ? naming.aliases.get(quoteName(of)) : undefined, name);
  const identity = identifierOf(tokensOf(replicaIdentity)[2]) ?? "";
  const renamedIdentity = indexName(table, identity);
  return {
    ...table,
    ...nameIn(naming, table),
    columns: table.columns.map((column) => renameColumn(column, naming)),
    checks: table.checks.map((check) => ({ ...check, clause: renameInSql(check.clause, naming) })),
    indexes: table.indexes.map((index) => ({
      ...index,
      name: indexName(table, index.name),
      clause: renameInSql(index.clause, naming),
      parentIndex: index.parentIndex && indexName(partitionOf, index.parentIndex),
    })),
    replicaIdentity: renamedIdentity === identity ? replicaIdentity : `USING INDEX ${quoteIdentifier(renamedIdentity)}`,
    partitionKey: renameIfAny(table.partitionKey, naming),
    partitionOf: partitionOf && { ...partitionOf, ...nameIn(naming, partitionOf) },
    inheritanceParents: table.inheritanceParents.map((parent) => nameIn(naming, parent)),
    inheritanceChildren: table.inheritanceChildren.map((child) => nameIn(naming, child)),
  };
}

export function renameObject(object: Prerequisite, naming: Naming): Prerequisite {
  const { kind, signature, description, create, attributes, domain, table } = object;
  if (kind === "extension") return object;
  if (kind === "schema") return schemaNamed(destinationSchemaOf(naming, object.name), object);
  return {
    ...object,
    ...nameIn(naming, object),
    signature: kind === "domain check" ? signature : renameInSql(signature, naming),
    description: renameInSql(description, naming),
    create: create.map((sql) => renameInSql(sql, naming)),
    ...(attributes && { attributes: attributes.map((one) => ({ ...one, type: renameInSql(one.type, naming) })) }),
    ...(domain && { domain: { ...domain, default: renameIfAny(domain.default, naming) } }),
    ...(table && { table: renameBody(table, naming) }),
  };
}

function schemaNamed(name: string, { oid, optional }: Pick<Prerequisite, "oid" | "optional">): Prerequisite {
  const quoted = quoteIdentifier(name);
  const made = { description: `schema ${quoted}`, create: [`CREATE SCHEMA ${quoted}`], late: false };
  return { kind: "schema", oid, schema: name, name, signature: "", optional, ...made };
}

export function renameDefinition(definition: TableDefinition, naming: Naming): TableDefinition {
  const table = renameBody(definition, naming);
  const objects = definition.prerequisites.flatMap((one) => (one.kind === "schema" ? [] : renameObject(one, naming)));
  // An alias may name a schema of its own, and an extension needs the one that it has upstream.
  const users = [{ schema: table.schema, optional: false }, ...objects];
  const schemas = [...new Set(users.map(({ schema }) => schema))]
    .filter((name) => name !== "" && name !== "pg_catalog")
    .map((name) => schemaNamed(name, { oid: 0, optional: users.every((one) => one.schema !== name || one.optional) }));
  const withheld = definition.withheldChecks?.map((check) => ({
    ...check,
    holder: nameIn(naming, check.holder),
    create: renameInSql(check.create, naming),
  }));
  return { ...table, prerequisites: [...schemas, ...objects], ...(withheld && { withheldChecks: withheld }) };
}
