import { supports } from "./features";

export interface WalLevels {
  /** `wal_level`. */
  configured: string;
  /** `effective_wal_level`, from PostgreSQL 19 on. A standby's is its primary's. */
  effective: string | null;
}

export const WAL_LEVELS_SQL = `json_build_object('configured', current_setting('wal_level'),
  'effective', current_setting('effective_wal_level', true))`;

/** Whether a logical slot can be made: on this server if it is a primary, or else on a standby that is it or follows it. */
export function canDecode({ configured, effective }: WalLevels, major: number, slotOn: "primary" | "standby"): boolean {
  if (slotOn === "primary" && configured === "replica" && supports(major, "decodingOnDemand")) return true;
  return (effective ?? configured) === "logical";
}
