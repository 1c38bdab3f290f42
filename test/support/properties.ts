/** fast-check with the tests' seed, so that a run can be repeated. */
import fc from "fast-check";
import { SEED } from "./seeded";

fc.configureGlobal({ seed: SEED });

export { fc };
