import { AsyncLocalStorage } from "node:async_hooks";

const actor = new AsyncLocalStorage<string>();

/** Whatever `work` stores, however deep in an operation, is put down to `name`. */
export function actingAs<Result>(name: string, work: () => Result): Result {
  return actor.run(name, work);
}

/** Undefined for what Tidemark does by itself. */
export function currentActor(): string | undefined {
  return actor.getStore();
}
