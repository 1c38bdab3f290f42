import type { PreflightCheck } from "../../domain/views/view";
import { canDecode, type WalLevels } from "../../postgres/wal-level";
import { changeSetting, check, failed, type Configurable } from "./check";

/** `server` is the upstream, or the primary of an upstream that is a standby. */
export function checkWalLevel(
  server: Configurable & { isStandby: boolean },
  major: number,
  levels: WalLevels,
): PreflightCheck {
  const { side, isStandby } = server;
  const code = side === "primary" ? "primary_wal_level" : "wal_level";
  const has = `The ${side}'s wal_level is ${levels.configured}`;
  const fix = changeSetting(server, "wal_level", "logical", "restart");
  if (!canDecode(levels, major, side === "primary" || isStandby ? "standby" : "primary"))
    return isStandby && levels.effective !== null
      ? failed(code, {
          message: `The standby's effective_wal_level is ${levels.effective}, and decoding changes needs logical.`,
          fix: changeSetting({ ...server, side: "primary" }, "wal_level", "logical", "restart"),
        })
      : failed(code, { message: `${has}, and decoding changes needs logical.`, fix });
  if (levels.configured === "logical") return check(code, `${has}.`);
  return check(
    code,
    `${has}, and its effective_wal_level ${levels.effective === "logical" ? "is" : "rises with the source's slot to"} logical.`,
    side === "primary" && {
      level: "warning",
      message: `${has}, so the standby can decode only while the primary has a logical slot. When the last one goes, the source loses its own, and every table must be copied again.`,
      fix,
    },
  );
}
