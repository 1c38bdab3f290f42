export const KIB = 1024;
export const MIB = 1024 * KIB;
export const GIB = 1024 * MIB;

export const REQUEST_BODY_BYTES_MAX = 4 * MIB;
export const SOURCES_MAX = 1000;
export const TABLES_PER_SOURCE_MAX = 50_000;
/** Room for a provider's whole bundle of authorities. */
export const CONNECTION_STRING_CHARS_MAX = 512 * KIB;
export const WAIT_SECONDS_MAX = 3600;
export const POSTGRES_MAJOR_MIN = 14;
export const STANDBY_MAJOR_MIN = 16;
