/** The store's URL is read as a source's is. Since it comes from whoever starts Tidemark, it may also name files. */
import { readFileSync } from "node:fs";
import { parseConnectionString, type ConnectionSettings } from "../postgres/connection-string";

export function parseStoreUrl(url: string): ConnectionSettings {
  return parseConnectionString(url, (file) => readFileSync(file, "utf8"));
}
