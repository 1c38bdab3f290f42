import { existsSync, readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";

const ROOT = path.join(import.meta.dirname, "../..");
const CODE_FOLDERS = ["app", "bench", "deploy", "e2e", "lib", "scripts", "soak", "test"];

const read = (file: string) => readFileSync(path.join(ROOT, file), "utf8");
const prose = (page: string) => read(page).replaceAll(/^ *```[^]*?^ *```/gm, "");
const matches = (text: string, pattern: RegExp) => Array.from(text.matchAll(pattern), ([, found]) => found!);

function filesIn(folder: string, recursive = true) {
  return readdirSync(path.join(ROOT, folder), { recursive, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => path.relative(ROOT, path.join(entry.parentPath, entry.name)));
}

/** As GitHub makes them. */
function anchorsOf(page: string) {
  return matches(prose(page), /^#+ (.+)/gm).map((title) =>
    title
      .toLowerCase()
      .replaceAll(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

function isBroken({ to }: { to: string }) {
  const [file = "", anchor] = to.split("#");
  return !existsSync(path.join(ROOT, file)) || (anchor !== undefined && !anchorsOf(file).includes(anchor));
}

const pages = [...filesIn(".", false), ...filesIn("docs")].filter((file) => file.endsWith(".md"));
const links = pages.flatMap((from) =>
  matches(prose(from), /\]\((?!https:)([^)]+)\)/g).map((target) => ({
    from,
    to: target.startsWith("#") ? from + target : path.join(path.dirname(from), target),
  })),
);

test("each link of a page leads to a file, and to a heading in it", () => {
  expect(links.filter(isBroken)).toEqual([]);
});

test("each page and picture is linked from another page", () => {
  const isLinked = (file: string) => links.some(({ from, to }) => from !== file && to.split("#")[0] === file);
  expect(filesIn("docs").filter((file) => !isLinked(file))).toEqual([]);
});

test("each source file or folder that a page names exists", () => {
  const named = new RegExp(`\`((?:${CODE_FOLDERS.join("|")})/[\\w./@-]*)\``, "g");
  const mentions = pages.flatMap((from) => matches(prose(from), named).map((to) => ({ from, to })));
  expect(mentions.filter(isBroken)).toEqual([]);
});

test("each page that the code, the package or a deploy file names exists", () => {
  const mentions = [...filesIn(".", false), ...CODE_FOLDERS.flatMap((folder) => filesIn(folder))].flatMap((from) =>
    matches(read(from), /\b(docs\/[\w/-]+\.md(?:#[\w-]+)?)/g).map((to) => ({ from, to })),
  );
  expect(mentions.filter(isBroken)).toEqual([]);
});
