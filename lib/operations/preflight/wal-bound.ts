import { GIB } from "../../domain/limits";
import type { PreflightCheck } from "../../domain/views/view";
import { SINCE } from "../../postgres/features";
import { changeSetting, check, failed, type Configurable } from "./check";

const BOUND_GIB_MIN = 20;
const OWN_BOUND =
  "Tidemark gives up a stopped source's slot at wal_bytes_max, but cannot while it is down itself, and the slot could then fill the disk.";

/** The bound holds for every slot of the server, so it leaves room above the most that one keeps now. */
export function checkWalBound(upstream: Configurable, bound: string | null, keptBytes: number): PreflightCheck {
  if (bound === null)
    return failed("wal_bound", {
      level: "warning",
      message: `Before version ${SINCE.slotWalBound} PostgreSQL cannot bound the WAL that a slot keeps. ${OWN_BOUND}`,
      fix: "Watch the upstream's free disk, and set wal_bytes_max to a size that it can spare. If Tidemark is to be down for long, delete the source first.",
    });
  const suggestedGib = Math.max(BOUND_GIB_MIN, Math.ceil((2 * keptBytes) / GIB));
  return check(
    "wal_bound",
    `A slot may keep at most ${bound} of WAL.`,
    bound === "-1" && {
      level: "warning",
      message: `The upstream does not bound the WAL that a slot keeps. ${OWN_BOUND} Choose a size that the disk can spare: any slot that falls further behind is lost, a standby's too.`,
      fix: changeSetting(upstream, "max_slot_wal_keep_size", `'${suggestedGib}GB'`, "reload"),
    },
  );
}
