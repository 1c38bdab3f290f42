import { expect, test } from "vitest";
import { grantStatements, renameRoles } from "./roles";

test.each([
  ["GRANT ALL ON FUNCTION public.app(app integer, app text) TO app WITH GRANT OPTION;", ["app"]],
  ['REVOKE SELECT(a),UPDATE(b) ON TABLE public." TO app" FROM "Odd ""Role""";', ['"Odd ""Role"""']],
  ["ALTER DEFAULT PRIVILEGES FOR ROLE app IN SCHEMA s GRANT SELECT,INSERT ON TABLES TO PUBLIC;", ["app"]],
  ["CREATE POLICY p ON s.t TO a, b USING ((v = ') TO c'::text) AND (EXISTS (SELECT FROM s.u)));", ["a", "b"]],
])("finds the roles, and nothing else, in %s", (sql, roles) => {
  const found: string[] = [];
  expect(renameRoles(sql, (role) => (found.push(role), role))).toBe(sql);
  expect(found).toEqual(roles);
});

test("grants are split outside names, and are all made by the owner", () => {
  const [first, second] = ['GRANT SELECT ON TABLE s."a;\nb" TO x;', "GRANT SELECT ON TABLE s.t TO y;"];
  expect(grantStatements(`${first}\nSET SESSION AUTHORIZATION x;\n${second}\nRESET SESSION AUTHORIZATION;`)).toEqual([
    first,
    second,
  ]);
});
