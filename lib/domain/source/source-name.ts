/** Apart from definition.ts, so that the form can check a name without loading Zod. */
export const SOURCE_NAME_PATTERN = /^[a-z0-9_-]{1,63}$/;
export const SOURCE_NAME_ADVICE = "Use 1 to 63 lower-case letters, digits, - and _";
