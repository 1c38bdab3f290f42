import { expect, test } from "vitest";
import { MIB } from "../domain/limits";
import { nextBulkEnd, openingShares } from "./bulk-reader";

/** The sizes of the reads, in MiB, for a slot whose restart point trails it by a fixed amount. */
function reads(behindMib: number, rereadMib: number) {
  const head = BigInt(10_000 * MIB);
  const spanAt = (confirmed: bigint) => ({ restart: confirmed - BigInt(rereadMib * MIB), confirmed, head });
  let confirmed = head - BigInt(behindMib * MIB);
  const shares = openingShares(spanAt(confirmed));
  const sizes: number[] = [];
  for (let end; (end = nextBulkEnd(spanAt(confirmed), shares[sizes.length])) !== null; confirmed = end)
    sizes.push(Number(end - confirmed) / MIB);
  return sizes;
}

test.each([
  { behind: 15, reread: 0, sizes: [] },
  { behind: 16, reread: 0, sizes: [1, 3.75, 11.25] },
  { behind: 128, reread: 1, sizes: [8, 30, 90] },
  { behind: 128, reread: 64, sizes: [128] },
  { behind: 900, reread: 1, sizes: [16, 64, 256, 256, 308] },
  { behind: 900, reread: 1025, sizes: [] },
])("$behind MiB with $reread MiB to reread is read as $sizes", ({ behind, reread, sizes }) => {
  expect(reads(behind, reread)).toEqual(sizes);
});
