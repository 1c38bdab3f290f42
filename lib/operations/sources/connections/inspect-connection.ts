import { TLSSocket } from "node:tls";
import type { ConnectionView } from "../../../domain/views/view";
import type { Store } from "../../../store/store";
import { withUrl } from "./with-url";

export function inspectConnection(_store: Store, body: unknown): Promise<ConnectionView> {
  return withUrl(body, ({ endpoint, version, isStandby, service, connection }) =>
    Promise.resolve({
      ...endpoint,
      version,
      tls: connection.socket instanceof TLSSocket,
      is_physical_replica: isStandby,
      service,
    }),
  );
}
