import { expect, test } from "vitest";
import { hostNameOf, isAllowedHost } from "./allowed-hosts";

const names = ["tidemark.example"];

test.each(["localhost", "localhost:4000", "127.0.0.1:4000", "[::1]:4000", "10.1.2.3", "Tidemark.Example.:443"])(
  "allows the host %s",
  (header) => {
    expect(isAllowedHost(header, names)).toBe(true);
  },
);

test.each([undefined, "", "other.example", "localhost.other.example", "127.0.0.1.other.example", "a@localhost", "a b"])(
  "refuses the host %s",
  (header) => {
    expect(isAllowedHost(header, names)).toBe(false);
  },
);

test.each(["tidemark.example", " Tidemark.Example ", "tidemark.example:8443", "https://tidemark.example/"])(
  "takes %j as a name",
  (typed) => {
    expect(hostNameOf(typed)).toBe("tidemark.example");
  },
);
