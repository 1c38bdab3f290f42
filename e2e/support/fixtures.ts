import { test as base } from "@playwright/test";
import { startPostgres, type TestPostgres } from "../../test/support/postgres";
import { type Product, startProduct } from "../../test/support/product";
import { Databases, OWNER } from "./databases";

interface Shared {
  product: Product;
  upstreamServer: TestPostgres;
  destinationServer: TestPostgres;
}

interface PerTest {
  /** An empty database on each server. Sources made during the test are deleted after it. */
  databases: Databases;
  /** Turn it off for a browser that has not signed in. */
  signedIn: boolean;
}

async function withServer(roleOptions: string, run: (server: TestPostgres) => Promise<void>) {
  const server = await startPostgres({ settings: { max_slot_wal_keep_size: "2GB" } });
  try {
    await server.query("postgres", `CREATE ROLE ${OWNER} LOGIN ${roleOptions}`);
    await run(server);
  } finally {
    await server.destroy();
  }
}

let databaseCount = 0;

export const test = base.extend<PerTest, Shared>({
  product: [
    async ({}, use) => {
      const product = await startProduct();
      await use(product);
      await product.destroy();
    },
    { scope: "worker", timeout: 180_000 },
  ],
  upstreamServer: [({}, use) => withServer("REPLICATION", use), { scope: "worker", timeout: 180_000 }],
  destinationServer: [({}, use) => withServer("", use), { scope: "worker", timeout: 180_000 }],
  signedIn: [true, { option: true }],

  baseURL: ({ product }, use) => use(product.url),

  page: async ({ page, product, signedIn }, use, testInfo) => {
    const pageErrors: Error[] = [];
    page.on("pageerror", (error) => pageErrors.push(error));
    if (signedIn) {
      await page.goto(`/sign-in#token=${product.token}`);
      await page.getByRole("heading", { name: "Sources", exact: true }).waitFor();
    }
    await use(page);
    if (testInfo.status !== "passed") await testInfo.attach("Tidemark's log", { body: product.log().slice(-20_000) });
    base.expect(pageErrors).toEqual([]);
  },

  databases: async ({ product, upstreamServer, destinationServer }, use) => {
    const databases = new Databases(`shop_${++databaseCount}`, upstreamServer, destinationServer, product);
    await databases.create();
    await use(databases);
    await databases.cleanUp();
  },
});

export { expect } from "@playwright/test";
