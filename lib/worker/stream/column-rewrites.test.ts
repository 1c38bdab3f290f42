import fc from "fast-check";
import { expect, test } from "vitest";
import { planRewrites } from "./column-rewrites";

type Column = { attnum: number; name: string };

const NAMES = ["a", "b", "c", "d", "e"];
const step = fc.tuple(fc.constantFrom("add", "drop", "rename"), fc.nat(4), fc.constantFrom(...NAMES));

/** Each shape that a table goes through. */
function shapesOf(steps: [string, number, string][]): Column[][] {
  const shapes = [NAMES.slice(0, 3).map((name, at) => ({ attnum: at + 1, name }))];
  for (const [at, [kind, place, name]] of steps.entries()) {
    const last = shapes.at(-1)!;
    if (kind === "drop") shapes.push(last.toSpliced(place, 1));
    else if (last.some((column) => column.name === name)) continue;
    else if (kind === "add") shapes.push([...last, { attnum: 4 + at, name }]);
    else shapes.push(last.map((column, index) => (index === place ? { ...column, name } : column)));
  }
  return shapes;
}

test("under any DDL, a hidden column that still exists never passes, and one that arrives is never blanked", () => {
  let placed = 0;
  const property = fc.property(fc.array(step, { maxLength: 7 }), fc.subarray([1, 2, 3]), (steps, copied) => {
    const shapes = shapesOf(steps);
    const known = shapes[0]!.map((column) => ({
      ...column,
      isStreamed: true,
      treatment: { kind: copied.includes(column.attnum) ? "copy" : "omit" },
    }));
    const present = shapes.at(-1)!;
    const columnSlots = Math.max(...shapes.flat().map(({ attnum }) => attnum));
    for (const shape of shapes) {
      const rewrites = planRewrites(
        { columns: shape } as any,
        { columns: known, columnSlots: 3 } as any,
        { columns: present, columnSlots },
        "",
      );
      placed += Number(rewrites !== null && shape !== shapes[0]);
      for (const [at, { attnum }] of rewrites ? shape.entries() : [])
        if (present.some((column) => column.attnum === attnum))
          expect(rewrites![at] === null).toBe(copied.includes(attnum));
    }
  });
  fc.assert(property, { seed: 17, numRuns: 20_000 });
  expect(placed).toBeGreaterThan(10_000);
});
