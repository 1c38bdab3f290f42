// Enforces which folder may import which.
import { cruise, format } from "dependency-cruiser";
import extractTSConfig from "dependency-cruiser/config-utl/extract-ts-config";

/** What each folder may import besides itself and lib/domain. lib/cli may import any of lib. */
const LAYOUT = {
  "lib/domain": [],
  "lib/pgoutput": [],
  "lib/postgres": [],
  "lib/store": ["postgres"],
  "lib/schema": ["postgres"],
  "lib/rules": ["postgres", "schema"],
  "lib/export": ["postgres", "schema", "rules"],
  "lib/cluster": ["postgres"],
  "lib/upstream": ["postgres", "pgoutput", "schema"],
  "lib/destination": ["postgres", "pgoutput", "schema", "rules", "export"],
  "lib/worker": ["export", "rules", "upstream", "destination", "schema", "store", "postgres", "pgoutput", "cluster"],
  "lib/operations": ["store", "upstream", "destination", "schema", "rules", "export", "postgres", "cluster"],
  "lib/supervisor": ["store"],
  app: ["operations"],
};

/** Inside these, a folder may import only those of the rows above its own. */
const LAYERS = {
  "lib/schema": [["read"], ["diff"], ["ddl"], ["dump"]],
  "lib/worker": [["common"], ["ledger"], ["stream"], ["snapshot"], ["tasks", "jobs", "monitors"], ["runtime"]],
};

const TESTS = "\\.test\\.tsx?$";

/** @type {import("dependency-cruiser").IForbiddenRuleType[]} */
const RULES = [
  ...Object.entries(LAYOUT).map(([folder, allowed]) => ({
    name: `layout-of-${folder}`,
    from: { path: `^${folder}/` },
    to: { path: "^lib/", pathNot: [`^${folder}/`, ...["domain", ...allowed].map((name) => `^lib/${name}/`)] },
  })),
  ...Object.entries(LAYERS).flatMap(([top, rows]) =>
    rows.flatMap((row, place) =>
      row.map((folder) => ({
        name: `layer-of-${top}/${folder}`,
        from: { path: `^${top}/${folder}/` },
        to: { path: `^${top}/`, pathNot: [folder, ...rows.slice(0, place).flat()].map((name) => `^${top}/${name}/`) },
      })),
    ),
  ),
  {
    name: "folder-has-a-place-in-the-layout",
    from: {},
    to: { path: "^lib/", pathNot: [...Object.keys(LAYOUT), "lib/cli"].map((folder) => `^${folder}/`) },
  },
  { name: "lib-imports-no-pages", from: { path: "^lib/" }, to: { path: "^app/" } },
  { name: "source-imports-no-tests", from: {}, to: { path: "^(test|e2e|bench|soak|scripts)/" } },
  {
    name: "pure-folders-do-no-io",
    from: { path: "^lib/(domain|export|pgoutput)/" },
    to: { path: ["^(node:)?(fs|net|tls|https?|child_process)(/|$)", "^node_modules/(pg|drizzle)[^/]*/"] },
  },
  { name: "no-cycles", from: {}, to: { circular: true } },
  { name: "imports-resolve", from: {}, to: { couldNotResolve: true } },
];

const { output } = await cruise(
  ["lib", "app"],
  {
    validate: true,
    ruleSet: { forbidden: RULES.map((rule) => ({ ...rule, severity: "error" })) },
    exclude: TESTS,
    doNotFollow: "node_modules",
    tsPreCompilationDeps: true,
    tsConfig: { fileName: "tsconfig.json" },
  },
  { exportsFields: ["exports"], conditionNames: ["import", "require", "node", "default", "types"] },
  { tsConfig: extractTSConfig("tsconfig.json") },
);
if (typeof output === "string") throw new Error(`dependency-cruiser gave text, not a result: ${output}`);

// With a TypeScript that it cannot load, dependency-cruiser reads no file and passes.
const unread = Object.keys(LAYOUT).filter((folder) => !output.modules.some(({ source }) => source.startsWith(folder)));
if (unread.length > 0) throw new Error(`dependency-cruiser read no module of ${unread.join(", ")}`);

const report = await format(output, { outputType: "err" });
console.log(report.output);
process.exitCode = report.exitCode;
