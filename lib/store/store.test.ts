import pg from "pg";
import { expect, test } from "vitest";
import { withLibpqSslModes } from "./store";

test.each([
  ["require", { rejectUnauthorized: false }],
  ["verify-full", {}],
  ["disable", false],
])("the store's sslmode=%s means what it does to libpq", (mode, ssl) => {
  const connectionString = withLibpqSslModes(`postgres://app@127.0.0.1/store?sslmode=${mode}`);
  expect(new pg.Client({ connectionString }).ssl).toEqual(ssl);
});
