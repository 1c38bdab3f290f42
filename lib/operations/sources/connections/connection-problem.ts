import { messageOf, ProblemError, type Problem } from "../../../domain/problem";
import { lacksPassword, NO_TLS } from "../../../postgres/dial";

/** The SQLSTATE or system error code of an error, or of what caused it. */
function errorCodeOf(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  return "code" in error && typeof error.code === "string" ? error.code : errorCodeOf(error.cause);
}

type Cause = Omit<Problem, "message">;

const UNKNOWN_HOST: Cause = {
  code: "unknown_host",
  hint: "Check the host's name, and that Tidemark's machine can resolve it.",
};

const UNTRUSTED: Cause = {
  code: "certificate_rejected",
  hint: "Paste the certificate of the authority that signed the server's as sslrootcert. The provider's console has it.",
};

const CAUSES: Record<string, Cause> = {
  "28P01": { code: "wrong_password", hint: "Check the role's name and password in the connection string." },
  "28000": { code: "login_refused", hint: "Check that the role exists, may log in, and is allowed by pg_hba.conf." },
  "3D000": { code: "unknown_database", hint: "Check the database's name, or create it with CREATE DATABASE." },
  "42501": { code: "login_refused", hint: "Grant the role CONNECT on the database." },
  "53300": { code: "too_many_connections", hint: "Close idle connections, or raise the limit that the message names." },
  ENOTFOUND: UNKNOWN_HOST,
  EAI_AGAIN: UNKNOWN_HOST,
  DEPTH_ZERO_SELF_SIGNED_CERT: UNTRUSTED,
  SELF_SIGNED_CERT_IN_CHAIN: UNTRUSTED,
  UNABLE_TO_GET_ISSUER_CERT: UNTRUSTED,
  UNABLE_TO_GET_ISSUER_CERT_LOCALLY: UNTRUSTED,
  UNABLE_TO_VERIFY_LEAF_SIGNATURE: UNTRUSTED,
  CERT_SIGNATURE_FAILURE: UNTRUSTED,
  CERT_HAS_EXPIRED: { ...UNTRUSTED, hint: "Renew the server's certificate, or its authority's." },
  ERR_TLS_CERT_ALTNAME_INVALID: {
    ...UNTRUSTED,
    hint: "Use the host name that the certificate has, or sslmode=verify-ca, which does not check it.",
  },
  ERR_SSL_TLSV1_ALERT_UNKNOWN_CA: {
    ...UNTRUSTED,
    hint: "The server does not trust sslcert. Use a certificate from the authority in its ssl_ca_file.",
  },
};

const TLS_UNAVAILABLE: Cause = { code: "tls_unavailable", hint: "Turn ssl on in the server, or use sslmode=prefer." };

const UNREACHABLE: Cause = {
  code: "unreachable",
  hint: "Check the host, port and TLS options, that the server is up, and that no firewall is in the way.",
};

export function connectionProblem(server: string, error: unknown): Problem {
  const known = messageOf(error) === NO_TLS ? TLS_UNAVAILABLE : CAUSES[errorCodeOf(error) ?? ""];
  const own = error instanceof ProblemError ? error.problem : UNREACHABLE;
  const { code, hint } = lacksPassword(error) ? own : (known ?? own);
  return { code, message: `Tidemark cannot connect to the ${server}: ${messageOf(error)}`, hint };
}
