/** What the web process's parent has named in its environment. */
import { actingAs } from "../store/actor";
import { openStore, type Store } from "../store/store";
import type { Secrets } from "./access/credentials";

let store: Store | undefined;

function required(variable: string): string {
  const value = process.env[variable];
  if (!value) throw new Error(`${variable} is not set. Start the server with \`npm start\`.`);
  return value;
}

export function runtimeStore(): Store {
  return (store ??= openStore({ url: required("TIDEMARK_STORE_URL"), secretKey: required("TIDEMARK_SECRET_KEY") }));
}

export function runtimeSecrets(): Secrets {
  return { token: required("TIDEMARK_TOKEN"), secretKey: required("TIDEMARK_SECRET_KEY") };
}

/** Runs an operation in somebody's name, which the events that it writes then carry. */
export function operateAs<Result>(name: string, operation: (store: Store) => Result): Result {
  return actingAs(name, () => operation(runtimeStore()));
}
