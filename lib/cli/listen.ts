import { once } from "node:events";
import { createServer, type AddressInfo, type Server } from "node:net";
import { messageOf, ProblemError, type Problem } from "../domain/problem";

export interface Address {
  host: string;
  port: number;
}

export async function listen(server: Server, address: Address): Promise<void> {
  try {
    await once(server.listen(address), "listening");
  } catch (error) {
    throw new ProblemError({ code: "cannot_listen", ...explain(error, address) }, { cause: error });
  }
}

/** Fails now, before anything is started, if the address cannot be served. Port 0 becomes a free one. */
export async function checkAddress(address: Address): Promise<Address> {
  const server = createServer((socket) => socket.destroy());
  await listen(server, address);
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return { host: address.host, port };
}

/** Where a browser on this machine finds the server. */
export function localUrl({ host, port }: Address): string {
  const reachable = host === "0.0.0.0" || host === "::" ? "127.0.0.1" : host;
  return `http://${reachable.includes(":") ? `[${reachable}]` : reachable}:${port}`;
}

function explain(error: unknown, { host, port }: Address): Omit<Problem, "code"> {
  switch ((error as NodeJS.ErrnoException).code) {
    case "EADDRINUSE":
      return {
        message: `Port ${port} on ${host} is already in use.`,
        hint: "Stop the program that listens there, or choose another port with --port.",
      };
    case "EACCES":
      return { message: `This user may not listen on port ${port}.`, hint: "Choose a port above 1023 with --port." };
    default:
      return {
        message: `Cannot listen on ${host}: ${messageOf(error)}`,
        hint: "Give --host an address of this machine, or 0.0.0.0 for all of them.",
      };
  }
}
