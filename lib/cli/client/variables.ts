/** `${NAME}` in a value of the sources file. It is filled in after parsing, so no secret can change the file's structure. */

export type Environment = Record<string, string | undefined>;

/** `$${` stands for `${`. */
const REFERENCE = /\$\$\{|\$\{([^}]*)(\}?)/g;
const NAMED = /^\s*([A-Za-z_]\w*)\s*(?::-(.*))?$/s;

export interface Filled {
  text: string;
  unset: string[];
  isMalformed: boolean;
}

export function escapeVariables(text: string): string {
  return text.replaceAll("${", () => "$${");
}

export function fillVariables(template: string, environment: Environment): Filled {
  const filled: Filled = { text: "", unset: [], isMalformed: false };
  filled.text = template.replace(REFERENCE, (whole, inside: string | undefined, brace: string, at: number) => {
    if (inside === undefined) return "${";
    const [, name, fallback] = NAMED.exec(inside) ?? [];
    if (name === undefined || !brace) {
      filled.isMalformed = true;
      return whole;
    }
    // A secret that a CI system lacks arrives as an empty variable.
    const value = Object.hasOwn(environment, name) ? environment[name] : undefined;
    // The ":-" of an earlier reference is no part of the connection string.
    if (value) return spelled(value, template.slice(0, at).replace(REFERENCE, "_"), template.slice(at + whole.length));
    if (fallback === undefined) filled.unset.push(name);
    return fallback ?? "";
  });
  return filled;
}

/** A variable in the place of a connection string's password is that password, whatever characters it has. */
function spelled(value: string, before: string, after: string): string {
  const isInUrl = /:\/\/[^/:]*:$/.test(before) && after.startsWith("@");
  if (isInUrl || /[?&]password=$/.test(before)) return encodeURIComponent(value);
  const quote = /(?:^|\s)password\s*=\s*('?)$/.exec(before)?.[1];
  if (quote === undefined) return value;
  return value.replace(quote ? /['\\]/g : /['\\\s]/g, "\\$&");
}
