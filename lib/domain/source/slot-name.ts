import { upstreamObjectNames } from "../names";

const SLOT_CHARS_MAX = 48;

export interface TakenNames {
  /** Those of the upstream's server, and those of other sources, which may not exist yet. */
  slots: readonly string[];
  publications: readonly string[];
}

/** The plainest name under which nothing that the source makes, or later removes, can be somebody else's. */
export function chooseSlotName(sourceName: string, sourceId: string, taken: TakenNames): string {
  const plain = `tidemark_${sourceName.replaceAll("-", "_")}`;
  const id = sourceId.replaceAll("-", "");
  const suffix = `_${id.slice(0, 6)}`;
  const choices = [plain, plain.slice(0, SLOT_CHARS_MAX - suffix.length) + suffix];
  return choices.find((slot) => slot.length <= SLOT_CHARS_MAX && isFree(slot, taken)) ?? `tidemark_${id}`;
}

function isFree(slot: string, taken: TakenNames): boolean {
  const { insertsPublication, updatesPublication } = upstreamObjectNames(slot);
  return (
    !taken.publications.some((name) => name === insertsPublication || name === updatesPublication) &&
    !taken.slots.some((other) => owns(slot, other) || owns(other, slot))
  );
}

/** Whether a source with `slot` would take `other`, or a snapshot slot named after it, for one of its own. */
function owns(slot: string, other: string): boolean {
  const { guardSlot, snapshotSlotPrefix } = upstreamObjectNames(slot);
  return other === slot || other === guardSlot || `${other}_`.startsWith(snapshotSlotPrefix);
}
