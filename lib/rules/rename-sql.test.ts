import { expect, test } from "vitest";
import { renameInSql } from "./rename-sql";

const naming = {
  schemas: { public: "eu", eu: "user" },
  aliases: new Map([['"public"."orders"', { schema: "sales", name: "All", stem: "orders" }]]),
  shared: new Set(['"public"."citext"', '"public"."="']),
  keywords: new Set(["user"]),
};

test.each([
  ["public.mood[], eu.mood, other.mood", 'eu.mood[], "user".mood, other.mood'],
  ["'public.x'::text || 'public.x'::public.citext", "'public.x'::text || 'public.x'::public.citext"],
  ["nextval('public.\"it''s\"'::regclass)", "nextval('eu.\"it''s\"'::regclass)"],
  ["a OPERATOR(public.=) b OPERATOR(public.<->) c", "a OPERATOR(public.=) b OPERATOR(eu.<->) c"],
  [
    "$f$ SELECT Public.f(t.public.x), nextval('public.s') FROM public.orders $f$",
    "$f$ SELECT eu.f(t.public.x), nextval('eu.s') FROM sales.\"All\" $f$",
  ],
  ["SET search_path TO 'other', 'public'\nAS 'public'", "SET search_path TO 'other', \"eu\", 'public'\nAS 'public'"],
])("%s", (sql, renamed) => {
  expect(renameInSql(sql, naming)).toBe(renamed);
});
