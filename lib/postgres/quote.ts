import pg from "pg";

export interface QualifiedName {
  schema: string;
  name: string;
}

export function quoteIdentifier(name: string): string {
  return pg.escapeIdentifier(name);
}

export function quoteName({ schema, name }: QualifiedName): string {
  return `${quoteIdentifier(schema)}.${quoteIdentifier(name)}`;
}

export function quoteIdentifiers(names: readonly string[]): string {
  return names.map(quoteIdentifier).join(", ");
}

/** For DDL and other statements that take no parameters. Everywhere else, bind the value. */
export function quoteLiteral(value: string): string {
  return pg.escapeLiteral(value);
}

/** Replication commands have a lexer of their own, to which a backslash is an ordinary character. */
export function quoteReplicationLiteral(value: string): string {
  return `'${value.replaceAll("'", "''")}'`;
}

export function sameName(a: QualifiedName, b: QualifiedName): boolean {
  return a.schema === b.schema && a.name === b.name;
}
