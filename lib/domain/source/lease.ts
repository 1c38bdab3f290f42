/** The right to run one source, under one launch revision. Each report that is stored renews it. */
export interface Lease {
  sourceId: string;
  token: string;
  launchRevision: number;
}

export interface LeaseHolder {
  /** A supervisor forked it, and so sees its end. */
  isForked: boolean;
  quietSeconds: number;
}

export interface Claimant {
  isForked: boolean;
  /** For how long it has reached the store without a break. Infinite if there has been none. */
  contactSeconds: number;
}

/** A worker reports at least every two seconds, and a spare looks each second: it has taken over within two more than this. */
export const LEASE_SECONDS = 6;

export function hasExpired({ quietSeconds }: LeaseHolder): boolean {
  return quietSeconds >= LEASE_SECONDS;
}

export function mayTakeLease(holder: LeaseHolder | null, claimant: Claimant): boolean {
  if (!holder) return true;
  // Only the active supervisor forks, and only once its own last worker has exited.
  if (holder.isForked && claimant.isForked) return true;
  // After an outage of the store every lease looks expired, until its holder has had the time to report.
  return hasExpired(holder) && claimant.contactSeconds >= LEASE_SECONDS;
}
