/** Every page, route and server action, read from the build, so that a new one cannot be left out of a test. */
import { readFileSync } from "node:fs";
import path from "node:path";

const SERVER_BUILD = path.join(import.meta.dirname, "../../.next/server");

export const HTTP_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"];

export interface Surface {
  pages: string[];
  routes: string[];
  actions: { name: string; id: string; page: string }[];
}

const manifest = (name: string) => JSON.parse(readFileSync(path.join(SERVER_BUILD, name), "utf8"));

/** `values` fills the addresses' parameters by their names. Any other becomes "1". */
export function readSurface(values: Record<string, string>): Surface {
  const addressOf = (entry: string) =>
    path
      .dirname(entry)
      .replaceAll(/\/\(\w+\)/g, "")
      .replaceAll(/\[+\.*(\w+)\]+/g, (_, name: string) => encodeURIComponent(values[name] ?? "1")) || "/";
  // Those with an underscore are the framework's own pages for errors.
  const entries = Object.keys(manifest("app-paths-manifest.json")).filter((entry) => !entry.startsWith("/_"));
  const actions = Object.entries<{ exportedName: string; workers: object }>(
    manifest("server-reference-manifest.json").node,
  );
  return {
    pages: entries.filter((entry) => entry.endsWith("/page")).map(addressOf),
    routes: entries.filter((entry) => entry.endsWith("/route")).map(addressOf),
    actions: actions.map(([id, { exportedName, workers }]) => ({
      name: exportedName,
      id,
      page: addressOf(Object.keys(workers)[0]!.replace(/^app/, "")),
    })),
  };
}
