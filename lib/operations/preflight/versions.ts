import type { PreflightCheck } from "../../domain/views/view";
import { SINCE, soundMinorAfter, SUPPORTED_MAJOR_MIN, supports, TESTED_MAJOR_MAX } from "../../postgres/features";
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

  if (major < SUPPORTED_MAJOR_MIN)
    return check(code, passed, {
      message: `${runs}, and Tidemark needs ${SUPPORTED_MAJOR_MIN} or later.`,
      fix: "Upgrade the server.",
    });
  if (major > TESTED_MAJOR_MAX)
    return check(code, passed, {
      level: "warning",
      message: `${runs}, and this release of Tidemark was tested only up to ${TESTED_MAJOR_MAX}.`,
      fix: "Use a later release if there is one. Otherwise verify the source before you rely on it, and rehearse its cutover.",
    });
  if (side === "destination") return check(code, passed);
  if (isStandby && !supports(major, "standbyDecoding"))
    return check("standby_version", passed, {
      message: `${runs} and is a standby. A standby can decode changes only from version ${SINCE.standbyDecoding}.`,
      fix: "Use its primary as the upstream, or upgrade both.",
    });
  const soundMinor = soundMinorAfter(versionNumber);
  return check(
    code,
    passed,
    soundMinor !== null && {
      level: "warning",
      message: `${runs}, whose logical decoding has known faults. To avoid one, each snapshot first waits until the stream has caught up.`,
      fix: Number.isFinite(soundMinor)
        ? `Update the server to ${major}.${soundMinor} or later.`
        : `Update the server to the last release of ${major}, which mends the others.`,
    },
  );
}
