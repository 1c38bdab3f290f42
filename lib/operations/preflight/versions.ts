import { POSTGRES_MAJOR_MIN, STANDBY_MAJOR_MIN } from "../../domain/limits";
import type { PreflightCheck } from "../../domain/view";
import { check } from "./check";

/** Earlier minors can lose the changes of a table that has just been published, or fail on the first repair of that. */
const SOUND_MINORS: Record<number, number> = { 14: 19, 15: 14, 16: 10, 17: 6 };

export function checkVersion(
  side: "upstream" | "destination",
  versionNumber: number,
  isStandby: boolean,
): PreflightCheck {
  const major = Math.floor(versionNumber / 10_000);
  const minor = versionNumber % 10_000;
  const runs = `The ${side} runs PostgreSQL ${major}.${minor}`;
  const code = `${side}_version`;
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
  const soundMinor = SOUND_MINORS[major] ?? 0;
  return check(
    code,
    passed,
    minor < soundMinor && {
      level: "warning",
      message: `${runs}, whose logical decoding can lose changes of a table that is published while it is being written.`,
      fix: `Update the server to ${major}.${soundMinor} or later.`,
    },
  );
}
