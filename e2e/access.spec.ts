import { expect, test } from "./support/fixtures";
import { button, visit } from "./support/pages";

test.use({ signedIn: false });

test("signing in needs the token, returns to the page that was wanted, and can be undone", async ({
  page,
  product,
  context,
}) => {
  await visit(page, "/new");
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
