import { SERVICE_NAMES, SERVICES } from "../domain/hosted-services";
import { quoteLiteral } from "./quote";

const SIGNS = SERVICE_NAMES.map((name) => {
  const { superuser, companion } = SERVICES[name];
  return `(${[name, superuser, companion].map(quoteLiteral).join(", ")})`;
});

/** An expression: the name of the hosted service, by its roles, or null. A superuser needs no provider's steps. */
export const SERVICE_SQL = `(
  SELECT min(service) FROM (VALUES ${SIGNS.join(", ")}) signs (service, superuser, companion)
  WHERE EXISTS (SELECT FROM pg_roles WHERE rolname = superuser AND rolsuper)
    AND EXISTS (SELECT FROM pg_roles WHERE rolname = companion) AND NOT current_setting('is_superuser')::bool)`;
