import { once } from "node:events";
import net from "node:net";

/** Forwards loopback connections to a port, and delays each direction by half of `roundTripMs`. */
export async function startDelayProxy(port: number, roundTripMs: number): Promise<{ port: number; stop(): void }> {
  const relay = (from: net.Socket, to: net.Socket): void => {
    const later = (action: () => unknown): unknown => setTimeout(action, roundTripMs / 2);
    from.setNoDelay().on("data", (chunk) => later(() => to.write(chunk)));
    from.on("close", () => later(() => to.destroy())).on("error", () => undefined);
  };
  const server = net.createServer((client) => {
    const target = net.connect(port, "127.0.0.1");
    relay(client, target);
    relay(target, client);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { port: (server.address() as net.AddressInfo).port, stop: () => server.close() };
}
