import { MIB } from "../../../domain/limits";
import type { Definition } from "../../../domain/source/definition";
import { sliceTimingOf } from "../../snapshot/slice-timing";

/** What one pipe copies in about the time that an interruption may cost. */
const WHOLE_BYTES_MAX = 64 * MIB;
const WHOLE_STEPS_MAX = 2;

/** From this size on, a table with a key is copied in ranges that are kept. */
export function pagedBytesMin(definition: Definition): number {
  const { parallel_copy_bytes_min, copy_connections, copy_bytes_per_second_max: rate } = definition;
  const seconds = (WHOLE_STEPS_MAX * sliceTimingOf(definition).stepMs) / 1000;
  return Math.min(parallel_copy_bytes_min, WHOLE_BYTES_MAX, ((rate ?? Infinity) * seconds) / copy_connections);
}
