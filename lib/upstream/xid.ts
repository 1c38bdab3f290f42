/** A transaction id with its epoch in the upper 32 bits. Unlike the bare ids that views show, these compare by size. */
export type FullXid = bigint;

/** Every id in use lies within 2^31 of every other, so any recent full id tells the epoch of a bare one. */
export function widenXid(xid: number, recent: FullXid): FullXid {
  return recent + BigInt.asIntN(32, BigInt(xid) - recent);
}

export function oldestXid(xids: readonly (FullXid | null)[]): FullXid | null {
  return xids.reduce((oldest, xid) => (xid !== null && (oldest === null || xid < oldest) ? xid : oldest), null);
}
