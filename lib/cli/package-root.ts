import path from "node:path";

/** This code runs only from its bundle in dist/. */
export const PACKAGE_ROOT = path.dirname(import.meta.dirname);
export const MIGRATIONS_FOLDER = path.join(PACKAGE_ROOT, "drizzle");
export const WEB_ENTRY_FILE = path.join(PACKAGE_ROOT, "dist/web.js");
export const WORKER_ENTRY_FILE = path.join(PACKAGE_ROOT, "dist/worker.js");
