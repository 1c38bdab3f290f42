import { expect, test } from "vitest";
import { checkWalLevel } from "./wal-level";

const SERVERS = {
  upstream: { side: "upstream", isStandby: false },
  standby: { side: "upstream", isStandby: true },
  "standby's primary": { side: "primary", isStandby: false },
} as const;

test.for<[keyof typeof SERVERS, number, string, string | null, string, string | null]>([
  ["upstream", 18, "logical", null, "ok", null],
  ["upstream", 18, "replica", null, "error", "upstream"],
  ["standby", 18, "replica", null, "error", "upstream"],
  ["upstream", 19, "replica", "replica", "ok", null],
  ["upstream", 19, "minimal", "minimal", "error", "upstream"],
  ["standby", 19, "replica", "logical", "ok", null],
  ["standby", 19, "logical", "replica", "error", "primary"],
  ["standby's primary", 19, "logical", "logical", "ok", null],
  ["standby's primary", 19, "replica", "logical", "warning", "primary"],
  ["standby's primary", 19, "replica", "replica", "error", "primary"],
])("the %s of version %i at %s, in effect %s, is %s", ([server, major, configured, effective, level, fix_on]) => {
  expect(checkWalLevel({ ...SERVERS[server], service: null }, major, { configured, effective })).toMatchObject({
    level,
    fix_on,
  });
});
