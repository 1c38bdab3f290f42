/** A position in the upstream's write-ahead log. */
export type Lsn = bigint;

/** A position as PostgreSQL prints it, such as `0/16B3748`. */
export type LsnText = string;

export const LSN_PATTERN = /^([0-9A-F]{1,8})\/([0-9A-F]{1,8})$/i;

export function parseLsn(text: LsnText): Lsn {
  const [, high, low] = LSN_PATTERN.exec(text) ?? [];
  if (high === undefined || low === undefined) throw new RangeError(`${JSON.stringify(text)} is not an LSN`);
  return (BigInt(`0x${high}`) << 32n) | BigInt(`0x${low}`);
}

export function formatLsn(lsn: Lsn): LsnText {
  return `${(lsn >> 32n).toString(16)}/${(lsn & 0xffffffffn).toString(16)}`.toUpperCase();
}

/** How far `position` trails `ahead`. Positions are read at different moments, so it may be past it: that is no lag. */
export function bytesBehind(position: Lsn, ahead: Lsn): number {
  return ahead > position ? Number(ahead - position) : 0;
}
