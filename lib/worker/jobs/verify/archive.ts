/** An archive is right if it has each of the upstream's rows, whatever else it has. Sums cannot tell that, so hashes are fetched. */
import { KEYS_PER_TABLE_MAX } from "../../../domain/jobs/differing-keys";
import { hashSql, rowsSql, type ComparedSide, type Comparison, type Mismatch } from "./checksums";

const FETCHED_AT_ONCE_MAX = 20_000;

interface Hashes {
  row: string;
  key: string;
}

async function* inHashOrder(comparison: Comparison, side: ComparedSide): AsyncGenerator<Hashes[], undefined> {
  const [row, key] = [comparison.columns, comparison.keyColumns].map((columns) => hashSql(columns, comparison));
  await side.connection.execute(
    `DECLARE hashes CURSOR FOR SELECT ${String(key)} AS key, ${String(row)} AS row FROM ${rowsSql(comparison, side)} ORDER BY 1, 2`,
  );
  for (let isLast = false; !isLast;) {
    const page = await side.connection.rows<Hashes>(`FETCH ${FETCHED_AT_ONCE_MAX} FROM hashes`);
    isLast = page.length < FETCHED_AT_ONCE_MAX;
    yield page;
  }
}

function isBefore(a: Hashes, b: Hashes): boolean {
  return a.key === b.key ? BigInt(a.row) < BigInt(b.row) : BigInt(a.key) < BigInt(b.key);
}

/** Gives the first few keys whose upstream rows the archive lacks, or has with other values. */
export async function findLacking(comparison: Comparison): Promise<Mismatch[]> {
  const lacking = await mergeHashes(comparison);
  for (const { connection } of [comparison.upstream, comparison.destination]) await connection.execute("CLOSE ALL");
  return lacking;
}

async function mergeHashes(comparison: Comparison): Promise<Mismatch[]> {
  const archive = inHashOrder(comparison, comparison.destination);
  const lacking = new Map<string, Mismatch>();
  let [page, at] = [(await archive.next()).value, 0];
  for await (const rows of inHashOrder(comparison, comparison.upstream))
    for (const wanted of rows) {
      let hasKey = false;
      for (; page; at++) {
        if (at === page.length) [page, at] = [(await archive.next()).value, 0];
        const held = page?.[at];
        hasKey ||= held?.key === wanted.key;
        if (!held || !isBefore(held, wanted)) break;
      }
      if (page?.[at]?.key === wanted.key && page[at]?.row === wanted.row) at++;
      else lacking.set(wanted.key, { part: wanted.key, upstreamRows: 1, destinationRows: Number(hasKey) });
      if (lacking.size >= KEYS_PER_TABLE_MAX) return [...lacking.values()];
    }
  return [...lacking.values()];
}
