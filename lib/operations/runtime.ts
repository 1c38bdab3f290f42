import { openStore, type Store } from "../store/store";

let store: Store | undefined;

/** The web process's store, as its parent named it in the environment. */
export function runtimeStore(): Store {
  const { TIDEMARK_STORE_URL: url, TIDEMARK_SECRET_KEY: secretKey } = process.env;
  if (!url || !secretKey)
    throw new Error("TIDEMARK_STORE_URL and TIDEMARK_SECRET_KEY are not set. Start the server with `npm start`.");
  return (store ??= openStore({ url, secretKey }));
}
