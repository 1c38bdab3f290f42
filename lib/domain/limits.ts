export const KIB = 1024;
export const MIB = 1024 * KIB;
export const GIB = 1024 * MIB;

export const REQUEST_BODY_BYTES_MAX = 4 * MIB;
export const SOURCES_MAX = 300;
/** A worker's pool of two, and its listener. */
export const STORE_CONNECTIONS_PER_SOURCE = 3;
export const TABLES_PER_SOURCE_MAX = 50_000;
/** Room for a provider's whole bundle of authorities. */
export const CONNECTION_STRING_CHARS_MAX = 512 * KIB;
/** One row's change as pgoutput prints it. Escaped for COPY it may double, and PostgreSQL takes no message over 1 GB. */
export const CHANGE_BYTES_MAX = 384 * MIB;
export const WAIT_SECONDS_MAX = 3600;
