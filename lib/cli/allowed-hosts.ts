import { isIP } from "node:net";

/** The name in a Host header or in what a user gave for one, without scheme or port. Null if it is malformed. */
export function hostNameOf(text: string): string | null {
  const trimmed = text.trim();
  if (isIP(trimmed)) return trimmed;
  const url = URL.parse(trimmed.includes("://") ? trimmed : `http://${trimmed}`);
  return url?.hostname.replace(/^\[|\]$|\.$/g, "") || null;
}

/**
 * Guards against DNS rebinding, in which a foreign page has its own name resolve to this server. That takes a name
 * under the other's control, so an address or `localhost` is always safe.
 */
export function isAllowedHost(header: string | undefined, names: readonly string[]): boolean {
  const name = header === undefined || /[/@\\]/.test(header) ? null : hostNameOf(header);
  return name !== null && (isIP(name) !== 0 || name === "localhost" || names.includes(name));
}
