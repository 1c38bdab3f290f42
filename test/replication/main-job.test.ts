import { expect, onTestFinished, test } from "vitest";
import { createPair } from "../control-plane/control-fixtures";
import { tableDifferences } from "../support/compare";
import { startPostgres } from "../support/postgres";
import { startProduct } from "../support/product";

test("the built command copies a database, follows its changes and cleans up", async () => {
  const server = await startPostgres();
  onTestFinished(() => server.destroy());
  const product = await startProduct();
  onTestFinished(() => product.destroy());
  const { name, upstream, destination, definition } = await createPair(
    server,
    "CREATE TABLE notes (id serial PRIMARY KEY, body text); INSERT INTO notes (body) SELECT generate_series(1, 1000)",
  );

  await product.api("POST", "/sources", definition);
  await product.api("POST", `/sources/${name}/wait`, { timeout_seconds: 60 });
  await server.query(
    upstream,
    "UPDATE notes SET body = 'even' WHERE id % 2 = 0; DELETE FROM notes WHERE id <= 10; INSERT INTO notes DEFAULT VALUES",
  );
  await product.api("POST", `/sources/${name}/wait`, { timeout_seconds: 60 });
  expect(await tableDifferences(server.url(upstream), server.url(destination))).toEqual([]);

  await product.api("DELETE", `/sources/${name}`);
  expect(await server.query(upstream, "TABLE pg_replication_slots")).toEqual([]);
  expect(await server.query(destination, "TABLE notes")).toHaveLength(991);
});
