import { expect, test } from "vitest";
import { isSameLocale, localeOptionsSql, type Locale } from "./locale";

const libc = (collate: string, ctype = collate): Locale => ({
  provider: "libc",
  name: null,
  rules: null,
  collate,
  ctype,
  encoding: "UTF8",
});
const icu = (name: string, rules: string | null = null): Locale => ({ ...libc("C"), provider: "icu", name, rules });
const builtin = (name: string): Locale => ({ ...libc("C"), provider: "builtin", name });

test.each([
  [libc("en_US.UTF-8"), libc("en_US.utf8")],
  [libc("de_DE.ISO-8859-15@euro"), libc("de_DE.UTF-8")],
  [libc("POSIX"), libc("C")],
  [libc("C.UTF-8"), libc("C.utf8")],
  [libc("C"), builtin("C")],
  [icu("en_US.UTF-8"), { ...icu("en-US"), collate: "sv_SE" }],
  [icu("de@colNumeric=yes;collation=phonebook"), icu("de-u-co-phonebk-kn")],
  [icu(""), icu("und")],
])("two spellings of one locale are the same: %j and %j", (a, b) => {
  expect(isSameLocale(a, b)).toBe(true);
});

test.each([
  [libc("C"), libc("C.UTF-8")],
  [libc("C"), libc("C", "en_US.UTF-8")],
  [libc("sr_RS.UTF-8"), libc("sr_RS.UTF-8@latin")],
  [libc("en_US"), { ...icu("en_US"), collate: "en_US", ctype: "en_US" }],
  [icu("de"), icu("de-u-co-phonebk")],
  [icu("en"), icu("en", "&a < z")],
  [icu("en"), { ...icu("en"), ctype: "C.UTF-8" }],
  [builtin("C.UTF-8"), builtin("PG_UNICODE_FAST")],
])("%j and %j differ", (a, b) => {
  expect(isSameLocale(a, b)).toBe(false);
});

test("a server is offered only the locales that its version has", () => {
  expect(localeOptionsSql(builtin("C"), 14)).toBe("TEMPLATE template0 ENCODING 'UTF8' LC_COLLATE 'C' LC_CTYPE 'C'");
  expect(localeOptionsSql(builtin("PG_UNICODE_FAST"), 17)).toBeNull();
  expect(localeOptionsSql(icu("en"), 14)).toBeNull();
  expect(localeOptionsSql(icu("en", "&a < z"), 15)).toBeNull();
});
