import { POSTGRES_MAJOR_MIN, STANDBY_MAJOR_MIN } from "../../domain/limits";
import type { PreflightCheck } from "../../domain/views/view";
import { soundMinorAfter } from "../../upstream/stream/minor-versions";
import { check } from "./check";

export function checkVersion(
  side: "upstream" | "destination",
  versionNumber: number,
  isStandby: boolean,
): PreflightCheck {
  const major = Math.floor(versionNumber / 10_000);
  const minor = versionNumber % 10_000;
  const runs = `The ${side} runs PostgreSQL ${major}.${minor}`;
  const code = `${side}_version` as const;
  const passed = `${runs}.`;

  if (major < POSTGRES_MAJOR_MIN)
    return check(code, passed, {
      message: `${runs}, and Tidemark needs ${POSTGRES_MAJOR_MIN} or later.`,
      fix: "Upgrade the server.",
    });
  if (side === "destination") return check(code, passed);
  if (isStandby && major < STANDBY_MAJOR_MIN)
    return check("standby_version", passed, {
      message: `${runs} and is a standby. A standby can decode changes only from version ${STANDBY_MAJOR_MIN}.`,
      fix: "Use its primary as the upstream, or upgrade both.",
    });
  const soundMinor = soundMinorAfter(versionNumber);
  return check(
    code,
    passed,
    soundMinor !== null && {
      level: "warning",
      message: `${runs}, whose logical decoding has known faults. To avoid one, each snapshot first waits until the stream has caught up.`,
      fix: `Update the server to ${major}.${soundMinor} or later.`,
    },
  );
}
