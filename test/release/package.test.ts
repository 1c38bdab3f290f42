import { execFile } from "node:child_process";
import { readdir, readFile } from "node:fs/promises";
import path from "node:path";
import { promisify } from "node:util";
import { chromium } from "@playwright/test";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import manifest from "../../package.json";
import { makeScratchDirectory, removeDirectory } from "../../lib/cluster/scratch-directory";
import { GIB } from "../../lib/domain/limits";
import { ensureChromium } from "../../scripts/chromium.mjs";
import { createPair } from "../control-plane/control-fixtures";
import { tableDifferences } from "../support/compare";
import { condaProgram } from "../support/conda";
import { startPostgres, type TestPostgres } from "../support/postgres";
import { startProduct, type ProductOptions } from "../support/product";

const ROOT = path.join(import.meta.dirname, "../..");
const INSTALL_TIMEOUT_MS = 30 * 60_000;

let server: TestPostgres;

beforeAll(async () => {
  server = await startPostgres();
});

afterAll(() => server.destroy());

type Run = (program: string, ...args: string[]) => Promise<string>;

/** `npm test` has built already, so `prepare` finds nothing to do. */
async function tarball(run: Run, directory: string) {
  await run("npm", "pack", ROOT);
  return path.join(directory, `tidemark-${manifest.version}.tgz`);
}

/** Holds the files as they are now, committed or not. */
async function gitUrl(run: Run, directory: string) {
  const repository = path.join(directory, "tidemark.git");
  const git = (...args: string[]) => run("git", `--git-dir=${repository}`, `--work-tree=${ROOT}`, ...args);
  await run("git", "init", "--quiet", "--bare", repository);
  await git("add", "--all");
  await git("-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--no-gpg-sign", "--message=test");
  return `git+file://${repository}`;
}

describe.each([
  { from: "a git URL", source: gitUrl, node: "26", flags: [] },
  { from: "a tarball", source: tarball, node: "20", flags: ["--global"] },
])("installed from $from, on Node $node", ({ source, node, flags }) => {
  let directory: string;
  let installed: string;
  let options: ProductOptions;
  let run: Run;

  async function start(command: "serve" | "demo") {
    const product = await startProduct({ ...options, command });
    onTestFinished(() => product.destroy());
    return product;
  }

  beforeAll(async () => {
    directory = await makeScratchDirectory("tidemark-package-");
    const program = process.versions.node.startsWith(`${node}.`)
      ? process.execPath
      : await condaProgram("node", "nodejs", node);
    // Nothing of the checkout, or of the npm that runs the tests, may help.
    const outside = process.env.PATH!.split(path.delimiter).filter((each) => !each.startsWith(ROOT));
    const PATH = [path.dirname(program), ...outside].join(path.delimiter);
    const inherited = Object.entries(process.env).filter(
      ([name]) => !/^(npm_(?!config_(registry|cache)$)|NODE_ENV)/.test(name),
    );
    const env = { ...Object.fromEntries(inherited), PATH } as Partial<NodeJS.ProcessEnv> as NodeJS.ProcessEnv;
    run = async (name, ...args) =>
      (await promisify(execFile)(name, args, { cwd: directory, env, maxBuffer: GIB / 16 })).stdout;

    const prefix = path.join(directory, "prefix");
    const cheaply = ["--prefer-offline", "--no-audit", "--no-fund"];
    await run("npm", "install", ...flags, `--prefix=${prefix}`, ...cheaply, await source(run, directory));
    const isGlobal = flags.length > 0;
    installed = path.join(prefix, isGlobal ? "lib" : "", "node_modules/tidemark");
    options = { cli: path.join(prefix, isGlobal ? "bin" : "node_modules/.bin", "tidemark"), env: { PATH } };
  }, INSTALL_TIMEOUT_MS);

  afterAll(() => removeDirectory(directory));

  test("it holds the build and the licence, and no source", async () => {
    expect(await run("node", "--version")).toMatch(`v${node}.`);
    expect((await run(options.cli!, "--version")).trim()).toBe(manifest.version);
    expect(await readFile(path.join(installed, "LICENSE"), "utf8")).toContain("Apache License");
    expect(await readdir(installed)).not.toContain("lib");
  });

  test("it replicates, and shows the source on a page", async () => {
    const product = await start("serve");
    const pair = await createPair(
      server,
      "CREATE TABLE packed AS SELECT generate_series(1, 1000) id; ALTER TABLE packed ADD PRIMARY KEY (id)",
    );
    await product.api("POST", "/sources", pair.definition);
    await product.api("POST", `/sources/${pair.name}/wait`, { timeout_seconds: 120 });
    await server.query(pair.upstream, "UPDATE packed SET id = -id WHERE id % 2 = 0");
    await product.api("POST", `/sources/${pair.name}/wait`, { timeout_seconds: 120 });
    expect(await tableDifferences(server.url(pair.upstream), server.url(pair.destination))).toEqual([]);

    const browser = await chromium.launch({ executablePath: await ensureChromium() });
    onTestFinished(() => browser.close());
    const page = await browser.newPage({ baseURL: product.url });
    page.setDefaultTimeout(60_000);
    await page.goto(`/sign-in#token=${product.token}`);
    await page.getByRole("heading", { name: "Sources", exact: true }).waitFor();
    expect((await page.goto(`/sources/${pair.name}`))?.status()).toBe(200);
    await page.getByText("packed").first().waitFor({ state: "attached" });
    expect((await fetch(`${product.url}/icon.svg`)).headers.get("content-type")).toBe("image/svg+xml");
  });

  test("it runs the demo", async () => {
    const demo = await start("demo");
    await demo.api("POST", "/sources/shop/wait", { timeout_seconds: 120 });
    expect(await demo.stop()).toBe(0);
  });
});

test("the lockfile names no registry", async () => {
  expect(await readFile(path.join(ROOT, "package-lock.json"), "utf8")).not.toContain('"resolved"');
});
