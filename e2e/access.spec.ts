/** Pages, routes and actions are read from the source and the build, so that a new one cannot be left out. */
import { readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { PAGE_REQUEST_HEADER } from "../app/_client/protocol";
import { REQUEST_BODY_BYTES_MAX } from "../lib/domain/limits";
import { expect, test } from "./support/fixtures";
import { button } from "./support/pages";

const ROOT = path.join(import.meta.dirname, "..");

function findInApp(fileName: string) {
  return readdirSync(path.join(ROOT, "app"), { recursive: true, encoding: "utf8" })
    .filter((file) => path.basename(file) === fileName)
    .map((file) => ({
      code: readFileSync(path.join(ROOT, "app", file), "utf8"),
      address: path.join(
        "/",
        path
          .dirname(file)
          .replaceAll(/\(\w+\)/g, "")
          .replaceAll(/\[.+?\]/g, "shop"),
      ),
    }));
}

test.use({ signedIn: false });

test("signing in needs the token, returns to the page that was wanted, and can be undone", async ({
  page,
  product,
  context,
}) => {
  await page.goto("/new");
  await page.getByLabel("Token", { exact: true }).fill("not the token");
  await button(page, "Sign in").click();
  await expect(page.getByText("That token is wrong")).toBeVisible();
  expect(await context.cookies()).toEqual([]);

  await page.getByLabel("Token", { exact: true }).fill(product.token);
  await page.keyboard.press("Enter");
  await expect(page).toHaveURL("/new");
  const cookies = await context.cookies();
  expect(cookies).toMatchObject([{ httpOnly: true, sameSite: "Lax" }]);
  expect(JSON.stringify(cookies)).not.toContain(product.token);

  await button(page, "Sign out").click();
  await expect(page).toHaveURL("/sign-in");
  expect(await context.cookies()).toEqual([]);
});

test("the printed link signs in and stays on this site, and an open page notices that its session has ended", async ({
  page,
  product,
  context,
}) => {
  await page.goto(`/sign-in?next=/${product.url.replace("http:/", "")}/new#token=${product.token}`);
  await expect(page).toHaveURL("/");
  await context.clearCookies();
  await expect(page).toHaveURL("/sign-in");
});

test("every page sends a stranger to sign in", async ({ request }) => {
  const pages = findInApp("page.tsx").filter(({ address }) => address !== "/sign-in");
  expect(pages.length).toBeGreaterThanOrEqual(3);
  for (const { address } of pages) {
    const response = await request.get(address, { maxRedirects: 0 });
    expect(response.headers().location, address).toMatch(/^\/sign-in/);
  }
});

test("every route but health refuses a missing or wrong token", async ({ product }) => {
  const routes = findInApp("route.ts").filter(({ address }) => address !== "/api/health");
  expect(routes.length).toBeGreaterThanOrEqual(18);
  for (const { address, code } of routes) {
    const methods = code.match(/\b(GET|POST|PUT|PATCH|DELETE)\b/g) ?? [];
    expect(methods, address).not.toEqual([]);
    for (const method of methods) {
      for (const token of [null, "", `${product.token}x`]) {
        const { status, text } = await product.call(method, address, undefined, token);
        expect([status, JSON.parse(text).error.code], `${method} ${address}`).toEqual([401, "unauthorized"]);
      }
    }
  }
  expect((await product.call("GET", "/api/health", undefined, null)).status).toBe(200);
});

test("the cookie opens the API only to the pages' own requests", async ({ page, product }) => {
  await page.goto(`/sign-in#token=${product.token}`);
  await expect(page).toHaveURL("/");
  expect((await page.request.get("/api/v1/sources")).status()).toBe(401);
  expect((await page.request.get("/api/v1/sources", { headers: { [PAGE_REQUEST_HEADER]: "1" } })).status()).toBe(200);
});

test("every server action refuses a stranger", async ({ request, product }) => {
  const manifest = JSON.parse(readFileSync(path.join(ROOT, ".next/server/server-reference-manifest.json"), "utf8"));
  const actions = Object.entries<{ exportedName: string; workers: object }>(manifest.node).filter(
    ([, { exportedName }]) => !["signInAction", "signOutAction"].includes(exportedName),
  );
  expect(actions.length).toBeGreaterThanOrEqual(8);
  for (const [id, { exportedName, workers }] of actions) {
    const address = Object.keys(workers).some((page) => page.includes("[name]")) ? "/sources/shop" : "/new";
    const response = await request.post(address, {
      headers: { "Next-Action": id, Origin: product.url },
      data: '["shop"]',
    });
    expect(await response.text(), exportedName).toContain('"code":"unauthorized"');
  }
});

test("the API answers a bad request with a JSON error", async ({ request, product }) => {
  const post = async (route: string, body: string) => {
    const headers = { Authorization: `Bearer ${product.token}` };
    const response = await request.post(`/api/v1${route}`, { headers, data: Buffer.from(body) });
    return [response.status(), (await response.json()).error.code];
  };
  expect(await post("/sources", "{name: 1}")).toEqual([400, "malformed_json"]);
  expect(await post("/sources", " ".repeat(REQUEST_BODY_BYTES_MAX + 1))).toEqual([413, "body_too_large"]);
  expect(await post("/sauces", "")).toEqual([404, "unknown_route"]);
  expect(await post("/sources/absent/pause", "")).toEqual([404, expect.not.stringMatching("unknown_route")]);
});
