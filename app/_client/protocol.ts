import type { Problem } from "@/lib/domain/problem";

/**
 * The API honours the session cookie only beside this header. A page of another origin cannot add it, because we grant
 * no CORS preflight; SameSite alone would trust every other port of the host.
 */
export const PAGE_REQUEST_HEADER = "x-tidemark-page";

/** What a server action returns. A thrown error would reach the browser without its message. */
export type ActionResult<Value> = { value: Value } | { error: Problem };
