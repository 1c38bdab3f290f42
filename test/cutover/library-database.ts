import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { messageOf } from "../../lib/domain/problem";
import { sqlStateOf } from "../../lib/postgres/sqlstate";
import type { TestPostgres } from "../support/postgres";
import { runProgram } from "../support/run-program";

/** Must exist on both servers. */
export const READER = "reader";

/** A small database with one of everything that replication leaves to the cutover. */
export const LIBRARY = `
  CREATE SCHEMA reports;
  CREATE EXTENSION citext;
  CREATE TYPE loan_state AS ENUM ('out', 'returned');
  CREATE TYPE reports.span AS (first date, last date);
  CREATE DOMAIN isbn AS text CHECK (length(VALUE) = 13);
  CREATE SEQUENCE receipts START 1000;
  CREATE SEQUENCE shelf_marks;

  CREATE TABLE members (id serial PRIMARY KEY, name citext NOT NULL, loans int NOT NULL DEFAULT 0);
  CREATE TABLE books (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, code isbn UNIQUE, mark bigint DEFAULT nextval('shelf_marks'),
    title text, words tsvector GENERATED ALWAYS AS (to_tsvector('simple', title)) STORED);
  CREATE TABLE loans (
    id bigserial, region int NOT NULL, member int REFERENCES members ON DELETE CASCADE, book int REFERENCES books,
    receipt bigint, state loan_state DEFAULT 'out', PRIMARY KEY (id, region)) PARTITION BY LIST (region);
  CREATE TABLE loans_north PARTITION OF loans FOR VALUES IN (0);
  CREATE TABLE loans_elsewhere PARTITION OF loans DEFAULT;
  CREATE INDEX ON loans (member);
  CREATE TABLE notices (id int PRIMARY KEY, text text);
  CREATE TABLE reminders (loan bigint, region int, FOREIGN KEY (loan, region) REFERENCES loans, PRIMARY KEY (id))
    INHERITS (notices);
  CREATE TABLE visits (member int, seen int DEFAULT 0);
  CREATE TABLE "Private; Notes" (id int PRIMARY KEY, member int REFERENCES members, secret boolean);
  CREATE UNLOGGED TABLE scratch (id serial PRIMARY KEY);

  CREATE FUNCTION count_loan() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN UPDATE members SET loans = loans + 1 WHERE id = NEW.member; RETURN NEW; END $$;
  CREATE TRIGGER counted AFTER INSERT ON loans FOR EACH ROW EXECUTE FUNCTION count_loan();
  CREATE TRIGGER dormant AFTER DELETE ON books FOR EACH ROW EXECUTE FUNCTION count_loan();
  ALTER TABLE books DISABLE TRIGGER dormant;
  CREATE RULE keep_notices AS ON DELETE TO notices DO INSTEAD NOTHING;
  CREATE FUNCTION longer(text, text) RETURNS text LANGUAGE sql IMMUTABLE
    AS $$SELECT CASE WHEN length($2) > length($1) THEN $2 ELSE $1 END
--
-- TOC entry 1 (class 1 OID 1)
-- Name: decoy; Type: VIEW; Schema: public; Owner: nobody
--
$$;
  CREATE AGGREGATE longest(text) (SFUNC = longer, STYPE = text, INITCOND = '');
  CREATE PROCEDURE lend(who int, what int) LANGUAGE sql
    AS $$INSERT INTO loans (region, member, book, receipt) VALUES (who % 2, who, what, nextval('receipts'))$$;
  CREATE VIEW reports.borrowers AS SELECT m.id, m.name, count(*) AS loans FROM members m JOIN loans l ON l.member = m.id GROUP BY m.id;
  CREATE VIEW reports.titles AS SELECT longest(title) FROM books;
  CREATE MATERIALIZED VIEW reports.totals AS SELECT sum(loans) AS loans FROM reports.borrowers;
  CREATE UNIQUE INDEX ON reports.totals (loans);
  CREATE MATERIALIZED VIEW reports.unfilled AS SELECT 1 AS one WITH NO DATA;
  CREATE STATISTICS habits ON member, book FROM loans_north;

  INSERT INTO members (name) SELECT 'member ' || g FROM generate_series(1, 200) g;
  INSERT INTO books (code, title) SELECT lpad(g::text, 13, '0'), 'volume ' || g FROM generate_series(1, 500) g;
  INSERT INTO loans (region, member, book, receipt) SELECT g % 2, g % 200 + 1, g % 500 + 1, nextval('receipts') FROM generate_series(1, 2000) g;
  INSERT INTO notices VALUES (1, 'closed on Sunday');
  INSERT INTO reminders VALUES (2, 'overdue', 1, 1);
  INSERT INTO visits SELECT g FROM generate_series(1, 200) g;
  INSERT INTO "Private; Notes" VALUES (1, 1, true), (2, 2, false);
  REFRESH MATERIALIZED VIEW reports.totals;

  ALTER TABLE "Private; Notes" ENABLE ROW LEVEL SECURITY;
  CREATE POLICY open_ones ON "Private; Notes" FOR SELECT TO ${READER} USING (NOT secret);
  CREATE POLICY own ON "Private; Notes" TO CURRENT_USER, ${READER} USING (id > 1);
  GRANT USAGE ON SCHEMA reports TO ${READER};
  GRANT SELECT ON reports.borrowers, "Private; Notes" TO ${READER};
  GRANT SELECT (name), UPDATE (name) ON members TO ${READER};
  GRANT USAGE ON SEQUENCE receipts TO ${READER} WITH GRANT OPTION;
  REVOKE EXECUTE ON PROCEDURE lend FROM PUBLIC;
  REVOKE TRUNCATE ON notices FROM CURRENT_USER;
  ALTER DEFAULT PRIVILEGES IN SCHEMA reports GRANT SELECT ON TABLES TO ${READER};
  COMMENT ON TABLE members IS 'Who may borrow; it''s "everybody"';
  COMMENT ON COLUMN books.title IS 'As on the spine';
  COMMENT ON TRIGGER counted ON loans IS 'Keeps members.loans';
  COMMENT ON CONSTRAINT loans_book_fkey ON loans IS 'No loans of unknown books';`;

export interface Lending {
  /** Transactions whose commit was acknowledged. */
  readonly loans: number;
  /** What went wrong, by SQLSTATE or message. */
  readonly errors: Set<string>;
  stop(): Promise<void>;
}

/** Lends books as an application would: it connects again whenever its session fails. */
export function startLending(url: string): Lending {
  let isStopped = false;
  const lending = { loans: 0, errors: new Set<string>() };
  const lendOn = async (client: pg.Client) => {
    await client.connect();
    while (!isStopped) {
      const who = 1 + (lending.loans % 200);
      await client.query(`CALL lend(${who}, ${who * 2}); UPDATE visits SET seen = seen + 1 WHERE member = ${who};
        INSERT INTO books (title) VALUES ('a gift'); INSERT INTO scratch DEFAULT VALUES`);
      lending.loans++;
      await sleep(10);
    }
  };
  const run = async () => {
    while (!isStopped) {
      const client = new pg.Client({ connectionString: url, application_name: "front desk" });
      client.on("error", () => undefined);
      await lendOn(client).catch((error: unknown) => lending.errors.add(sqlStateOf(error) ?? messageOf(error)));
      await client.end();
      await sleep(50);
    }
  };
  const running = run();
  return Object.assign(lending, { stop: () => ((isStopped = true), running) });
}

/** The schema as the newer server's pg_dump prints it, without what Tidemark keeps and what differs between versions. */
export async function schemaOf(server: TestPostgres, database: string, newest: TestPostgres): Promise<string> {
  const flags = ["--schema-only", "--no-publications", "--exclude-schema=tidemark"];
  const dump = await runProgram(newest.binary("pg_dump"), [...flags, server.url(database)]);
  return dump.replace(/^(--|\\(un)?restrict|ALTER SCHEMA public OWNER).*\n/gm, "").replace(/\n+/g, "\n");
}
