import { expect, test } from "vitest";
import type { Refusal } from "../domain/problem";
import { definitionSchema } from "../domain/source/definition";
import { parseBody } from "./parse-body";

function problemOf(fields: object) {
  try {
    parseBody(definitionSchema, { name: "shop", upstream_url: "a", destination_url: "b", ...fields });
  } catch (error) {
    return (error as Refusal).problem;
  }
  throw new Error("It was not refused.");
}

test("each fault names its field, and the bound that it has passed", () => {
  expect(problemOf({ parked_bytes_max: 0, copy_connections: 65, publication: "" }).fields).toEqual([
    { field: "publication", message: expect.any(String) },
    { field: "parked_bytes_max", message: expect.any(String), minimum: 1024 },
    { field: "copy_connections", message: expect.any(String), maximum: 64 },
  ]);
});

test("an error stays short, however many and long the keys", () => {
  const many = Object.fromEntries(Array.from({ length: 10_000 }, (_, at) => [`key${at}`, 1]));
  const long = "k".repeat(1_000_000);
  expect(problemOf(many).message).toMatch(/^Unrecognized keys: "key0", .* and 9992 more\.$/);
  for (const fields of [many, { [long]: 1 }, { destination_schemas: { [long]: 1 } }, { destination_schemas: many }])
    expect(JSON.stringify(problemOf(fields)).length).toBeLessThan(3000);
});
