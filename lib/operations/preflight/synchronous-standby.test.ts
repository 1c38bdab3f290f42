import { expect, test } from "vitest";
import { checkSynchronousStandby, withoutWildcard } from "./synchronous-standby";

test.for<[string, string[], string | null]>([
  ["", [], null],
  ['ANY 1 (a, "b, *")', [], null],
  ["*", [], ""],
  ['"*"', ["east 1"], '"east 1"'],
  ["first 2 (a,*)", ["b"], 'first 2 (a, "b")'],
  ["2(*)", [], ""],
])("%j with %j connected becomes %j", ([setting, connected, expected]) => {
  expect(withoutWildcard(setting, connected)).toBe(expected);
});

test.for<[string, string[], boolean, string | null]>([
  ["*", ["a"], false, "upstream"],
  ["*", [], false, null],
  ["*", ["a"], true, null],
  ["*", ["a", ""], false, null],
  ["ANY 2 (*)", ["a"], false, null],
])(
  "%j with %j connected is changed only if no standby can be missing",
  ([synchronousNames, connected, hasAbsent, on]) => {
    expect(
      checkSynchronousStandby({ side: "upstream", service: null }, { synchronousNames, connected, hasAbsent }),
    ).toMatchObject({
      level: "error",
      fix_on: on,
    });
  },
);
