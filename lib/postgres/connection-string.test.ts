import { expect, test } from "vitest";
import { fc } from "../../test/support/properties";
import { CONNECTION_STRING_CHARS_MAX } from "../domain/limits";
import { ProblemError } from "../domain/problem";
import { connectionSchema } from "../domain/source/connection-fields";
import { describeConnectionString, parseConnectionString } from "./connection-string";

const CLEAN = "postgresql://shop:s3cret@db.example:6543/orders?sslmode=require";

test.each([
  `  ${CLEAN}\n`,
  `"${CLEAN}"`,
  `psql '${CLEAN}'`,
  `psql -d "${CLEAN}"`,
  `DATABASE_URL="${CLEAN}"`,
  `export DATABASE_URL=${CLEAN}`,
  "postgres://shop:s3cret@db.example:6543/orders?ssl=true&application_name=mine",
  "postgresql+psycopg2://shop:s3cret@db.example:6543/orders?sslmode=require",
  "postgresql:///?host=db.example&port=6543&dbname=orders&user=shop&password=s3cret&sslmode=require",
  "postgresql://nobody@elsewhere/other?host=db.example&port=6543&dbname=orders&user=shop&password=s3cret&sslmode=require",
  "jdbc:postgresql://db.example:6543/orders?user=shop&password=s3cret&sslmode=require",
  "host=db.example port = 6543\n dbname='orders' user=shop password=s3\\cret sslmode=require",
  'psql "host=db.example port=6543 dbname=orders user=shop password=s3cret sslmode=require"',
  `\uFEFF# Direct connection\r\n\r\nDATABASE_URL='${CLEAN}'\r\n`,
  `$ psql "${CLEAN}"`,
  "PGPASSWORD=s3cret psql -U shop -h db.example \\\r\n -p 6543 -d orders --set=sslmode=require",
  "PGPASSWORD='s3cret' PGSSLMODE=require psql -h db.example --port=6543 -U shop orders",
])("%j means the same as the clean form", (text) => {
  expect(parseConnectionString(text)).toEqual(parseConnectionString(CLEAN));
  expect(describeConnectionString(text)).toBe("shop@db.example:6543/orders");
});

test.each([
  { host: " db.example ", port: 6543, database: "orders", user: "shop", password: "s3cret", sslmode: "require" },
  { host: "db.example", port: "6543", dbname: "orders", username: "shop", password: "s3cret", ssl: true, sslkey: "" },
  { url: `psql '${CLEAN}'`, sslrootcert: null },
  { password: "s3cret", url: "postgres://shop:[YOUR-PASSWORD]@db.example:6543/orders", sslmode: "require" },
])("the fields %j mean the same as the clean form", (fields) => {
  expect(parseConnectionString(connectionSchema.parse(fields))).toEqual(parseConnectionString(CLEAN));
});

test.each([
  [{ host: "h", database: "a", dbname: "b" }, "different values for dbname"],
  [{ Host: "h" }, "in lower case"],
  [{ host: ["h"] }, "an object of fields"],
  [{ host: " " }, "at least a host"],
  [undefined, "Required"],
])("the fields %j are refused", (fields, cause) => {
  expect(connectionSchema.safeParse(fields).error?.message).toContain(cause);
});

test.each(["p#ss", "p?ss", "p?x=y", "p@ss", "p/ss", "12/3@4", "p:ss", "100%", "p ss", "p+ss", "[p]&s", "pä'ß\""])(
  "the password %s may stand in a URL as it is",
  (password) => {
    expect(parseConnectionString(`postgres://shop:${password}@host/db?application_name=a@b`)).toMatchObject({
      password,
      hosts: [{ name: "host", port: 5432 }],
      database: "db",
    });
  },
);

test("any password survives being encoded or quoted", () => {
  fc.assert(
    fc.property(fc.string({ unit: "grapheme", minLength: 1 }), (password) => {
      fc.pre(!password.includes("\0"));
      const quoted = `'${password.replace(/['\\]/g, "\\$&")}'`;
      expect(parseConnectionString(`postgres://u:${encodeURIComponent(password)}@h`).password).toBe(password);
      expect(parseConnectionString(`host=h password=${quoted} user=u`).password).toBe(password);
      expect(parseConnectionString(connectionSchema.parse({ host: "h", password })).password).toBe(password);
    }),
  );
});

test("hosts take their own ports or one shared port, and the database defaults to the role", () => {
  expect(describeConnectionString("postgres://me@corp@a:1,[::1],%2Ftmp:3")).toBe(
    "me@corp@a:1,[::1]:5432,/tmp:3/me@corp",
  );
  expect(parseConnectionString("host=a,b hostaddr=127.0.0.1,127.0.0.2 port=7").hosts).toEqual([
    { name: "a", address: "127.0.0.1", port: 7 },
    { name: "b", address: "127.0.0.2", port: 7 },
  ]);
});

test.each(
  [
    ["", "names no host"],
    ["s3cret", "neither a URL"],
    ["mysql://u:s3cret@h/db", "does not start with postgresql://"],
    ["postgres://u:s3cret", "port that is not a number"],
    ["postgres://u:s3cret@h:70000/db", "port that is not a number"],
    ["postgres://u:s3cret@::1/db", "malformed host"],
    ["postgres://u:s3cret@h/d@b", "may belong to the password"],
    ["postgres://u@h/db?password=a&s3cret", "parameter with no value"],
    ["postgres://u:s3cret%00@h/db", "zero byte"],
    ["postgres://u:s3cret@h/db?pgbouncer=true", "the parameter pgbouncer"],
    ["postgres://u:s3cret@h/db?schema=a&user=b@c", "the parameter schema"],
    ["host=h password=my s3cret", "neither a URL"],
    ["host=h password=my s3cret=1", "has a parameter,"],
    ["host=h password='s3cret", "neither a URL"],
    ["host=h service=main", "the parameter service"],
    ["host=h passfile=/tmp/pass", "the parameter passfile"],
    ["host=h sslrootcert=/tmp/root.crt", "names a file in sslrootcert"],
    ["host=h sslkey=client.key", "names a file in sslkey"],
    ["host=h sslmode=s3cret", "value for sslmode"],
    ["host=h gssencmode=require", "value for gssencmode"],
    ["host=h sslmode=verify-ca", "no certificate of its own"],
    ["host=h sslmode=require sslrootcert=system", "no certificate of its own"],
    ["host=h sslnegotiation=direct", "sslnegotiation=direct with sslmode=prefer"],
    ["host=a,b,c port=1,2", "different lengths"],
    ["host=h connect_timeout=soon", "connect_timeout"],
    ["host=postgres://u:s3cret@h/db", "no name or address"],
    ["host=h:5432", "no name or address"],
    ["Server=h;User Id=u;Password=s3cret", "form of .NET"],
    ["DATABASE_URL=postgres://u:s3cret@a/db\nDIRECT_URL=postgres://u:s3cret@b/db", "several variables"],
    ["host=h sslrootcert='-----BEGIN CERTIFICATE----- s3cret'", "cut short"],
    ["host=h sslrootcert='-----BEGIN CERTIFICATE----- s3cret -----END CERTIFICATE-----'", "not a certificate"],
    ["host=h sslkey='-----BEGIN PRIVATE KEY----- s3cret -----END PRIVATE KEY-----'", "only one of sslcert and sslkey"],
    ["psql -h h --s3cret", "psql command"],
    [`host=${"h".repeat(CONNECTION_STRING_CHARS_MAX)}`, "longer than"],
  ].map(([text = "", cause = ""]) => ({ text, cause })),
)("a bad string is refused without its password: $cause", ({ text, cause }) => {
  const parse = () => parseConnectionString(text);
  expect(parse).toThrow(ProblemError);
  expect(parse).toThrow(cause);
  expect(parse).not.toThrow("s3cret");
});
