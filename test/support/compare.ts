import pg from "pg";

// Written apart from the product's own connection code, so that a mistake there cannot hide itself here.
const SESSION = `
  SET client_encoding = 'UTF8'; SET search_path = pg_catalog, public; SET DateStyle = 'ISO, YMD'; SET IntervalStyle = 'postgres';
  SET TimeZone = 'UTC'; SET extra_float_digits = 3; SET bytea_output = 'hex'; SET lc_monetary = 'C';
  SET quote_all_identifiers = off; SET row_security = off; SET statement_timeout = 0;
  SET idle_in_transaction_session_timeout = 0; BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`;

const TABLES = `
  SELECT format('%I.%I', n.nspname, c.relname) AS name,
         ARRAY(SELECT quote_ident(attname) FROM pg_attribute
               WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum) AS columns
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind = 'r' AND c.relpersistence = 'p' AND n.nspname !~ '^pg_'
    AND n.nspname NOT IN ('information_schema', 'tidemark')
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
  ORDER BY 1`;

const EXAMPLES_MAX = 3;
const EXAMPLE_CHARS_MAX = 200;
/** Larger tables are reported without examples, which need every row in memory. */
const EXAMINED_ROWS_MAX = 200_000;

/**
 * One line for each ordinary, logged upstream table whose rows differ in the destination, duplicates counted. Columns
 * are matched by name. `only` takes names in SQL spelling, such as `public.orders`.
 */
export async function tableDifferences(
  upstreamUrl: string,
  destinationUrl: string,
  only?: string[],
): Promise<string[]> {
  const upstream = new pg.Client(upstreamUrl);
  const destination = new pg.Client(destinationUrl);
  try {
    const upstreamTables = await openAndList(upstream);
    const destinationTables = await openAndList(destination);
    const differences: string[] = [];
    for (const table of only ?? upstreamTables.keys()) {
      const difference = await compare(table, upstreamTables.get(table), destinationTables.get(table));
      if (difference) differences.push(`${table}: ${difference}`);
      // It keeps the snapshot and frees the locks, which a server has no room for on tens of thousands of tables.
      await Promise.all([upstream, destination].map((client) => client.query("ROLLBACK TO listed")));
    }
    return differences;
  } finally {
    await Promise.all([upstream.end(), destination.end()]);
  }

  async function compare(table: string, columns?: string[], destinationColumns?: string[]): Promise<string | null> {
    if (!columns) return "not in the upstream";
    if (!destinationColumns) return "not in the destination";
    const absent = columns.filter((column) => !destinationColumns.includes(column));
    if (absent.length > 0) return `the destination lacks ${absent.join(", ")}`;

    const rows = `SELECT ROW(${columns.join(", ")})::text AS line FROM ONLY ${table}`;
    const [want, got] = await Promise.all([digest(upstream, rows), digest(destination, rows)]);
    if (want.count === got.count && want.sum === got.sum) return null;
    const summary = `rows differ (${want.count} upstream, ${got.count} in the destination)`;
    if (Math.max(want.count, got.count) > EXAMINED_ROWS_MAX) return summary;
    return [summary, ...examples((await upstream.query(rows)).rows, (await destination.query(rows)).rows)].join("; ");
  }
}

async function openAndList(client: pg.Client): Promise<Map<string, string[]>> {
  // The query under way fails with the same error.
  client.on("error", () => undefined);
  await client.connect();
  await client.query(SESSION);
  const { rows } = await client.query(TABLES);
  await client.query("SAVEPOINT listed");
  return new Map(rows.map((table) => [table.name, table.columns]));
}

/** A sum of hashes ignores order and still counts duplicates. */
async function digest(client: pg.Client, rows: string): Promise<{ count: number; sum: string | null }> {
  const hash = "('x' || left(md5(convert_to(line, 'UTF8')), 16))::bit(64)::bigint";
  return (await client.query(`SELECT count(*)::float8 AS count, sum(${hash}) AS sum FROM (${rows}) lines`)).rows[0];
}

function examples(wanted: { line: string }[], found: { line: string }[]): string[] {
  const surplus = new Map<string, number>();
  for (const { line } of wanted) surplus.set(line, (surplus.get(line) ?? 0) - 1);
  for (const { line } of found) surplus.set(line, (surplus.get(line) ?? 0) + 1);
  const describe = (label: string, sign: number): string[] =>
    [...surplus]
      .filter(([, count]) => Math.sign(count) === sign)
      .slice(0, EXAMPLES_MAX)
      .map(([line]) => `${label} ${line.slice(0, EXAMPLE_CHARS_MAX)}`);
  return [...describe("missing", -1), ...describe("extra", 1)];
}
