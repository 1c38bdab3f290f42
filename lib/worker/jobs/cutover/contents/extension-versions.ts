import type { NotCarried } from "../../../../domain/jobs/cutover";
import { quoteIdentifier } from "../../../../postgres/quote";
import type { Sides } from "./sides";

const VERSIONS_SQL = `
  SELECT extname AS name, extversion AS installed, coalesce(default_version, extversion) AS newest
  FROM pg_extension LEFT JOIN pg_available_extensions ON name = extname`;

interface Versions {
  name: string;
  installed: string;
  newest: string;
}

function isOlder(a: string, b: string): boolean {
  return a.localeCompare(b, "en", { numeric: true }) < 0;
}

/** A dump names no versions. One that the destination's server cannot update is part of moving to that server. */
export async function listOlderExtensions({ upstream, destination }: Sides): Promise<NotCarried[]> {
  const wanted = new Map((await upstream.rows<Versions>(VERSIONS_SQL)).map(({ name, installed }) => [name, installed]));
  return (await destination.rows<Versions>(VERSIONS_SQL)).flatMap(({ name, installed, newest }): NotCarried | [] => {
    const version = wanted.get(name);
    if (version === undefined || !isOlder(installed, version)) return [];
    const message = `The destination has version ${installed} of the extension ${name}, and the upstream ${version}.`;
    return isOlder(installed, newest)
      ? { code: "extension_version", message, sql: `ALTER EXTENSION ${quoteIdentifier(name)} UPDATE;` }
      : { code: "extension_version", message, sql: null, blocks: false };
  });
}
