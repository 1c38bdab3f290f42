SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA tidemark;


CREATE TYPE public.state AS ENUM (
    'open',
    'paid'
);


CREATE FUNCTION tidemark.advance(source uuid, worker uuid, previous pg_lsn, reached pg_lsn, newest_commit jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
   BEGIN
     UPDATE tidemark.sources SET position = reached, last_commit = coalesce(newest_commit, last_commit)
     WHERE id = source AND epoch = worker AND position = previous;
     IF NOT FOUND THEN
       RAISE 'another worker has taken this source over' USING ERRCODE = 'TM001';
     END IF;
   END $$;


CREATE FUNCTION tidemark.advance_past_columns(subject regclass) RETURNS boolean
    LANGUAGE plpgsql
    AS $_$
  DECLARE
    options pg_sequence := (SELECT s FROM pg_sequence s WHERE seqrelid = subject);
    direction int := sign(options.seqincrement::numeric);
    present record;
    place record;
    furthest bigint;
    has_moved boolean := false;
    is_locked boolean;
  BEGIN
    IF options.seqrelid IS NULL THEN RETURN false; END IF;
    SELECT last_value, is_called INTO present FROM tidemark.sequences WHERE target = subject AND locked;
    is_locked := FOUND;
    IF NOT is_locked THEN EXECUTE format('SELECT last_value, is_called FROM %s', subject) INTO present; END IF;
    FOR place IN
      SELECT attrelid::regclass AS relation, attname FROM tidemark.sequence_columns used
      JOIN pg_attribute a ON (attrelid, a.attnum) = (table_oid, used.attnum) JOIN pg_type t ON t.oid = atttypid
      WHERE sequence_oid = subject AND coalesce(nullif(typbasetype, 0), t.oid) = ANY ('{int2,int4,int8,numeric}'::regtype[])
    LOOP
      EXECUTE format('SELECT %s(%I)::bigint FROM %s WHERE %2$I BETWEEN $1 AND $2', CASE direction WHEN 1 THEN 'max' ELSE 'min' END,
        place.attname, place.relation) INTO furthest USING options.seqmin, options.seqmax;
      IF (furthest::numeric * direction, true) > (present.last_value::numeric * direction, present.is_called) THEN
        present.last_value := furthest;
        present.is_called := true;
        has_moved := true;
      END IF;
    END LOOP;
    IF has_moved THEN
      IF NOT is_locked THEN PERFORM setval(subject, present.last_value); END IF;
      UPDATE tidemark.sequences SET last_value = present.last_value, is_called = true, changed_at = now() WHERE target = subject;
    END IF;
    RETURN has_moved;
  END $_$;


CREATE FUNCTION tidemark.begin_sequences(source uuid, worker uuid) RETURNS void
    LANGUAGE plpgsql
    AS $$
  BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('tidemark sequences'), hashtext(source::text));
    IF NOT EXISTS (SELECT FROM tidemark.sources WHERE id = source AND epoch = worker) THEN
      RAISE 'another worker has taken this source over' USING ERRCODE = 'TM001';
    END IF;
  END $$;


CREATE FUNCTION tidemark.empty_table(target regclass) RETURNS void
    LANGUAGE plpgsql
    AS $$
   DECLARE
     scope text := (SELECT CASE relkind WHEN 'p' THEN '' ELSE 'ONLY' END FROM pg_class WHERE oid = target);
   BEGIN
     IF pg_table_size(target) > 64 * 1024 * 1024 THEN
       BEGIN
         EXECUTE format('TRUNCATE %s %s', scope, target);
         RETURN;
       EXCEPTION WHEN feature_not_supported OR insufficient_privilege OR lock_not_available OR object_in_use THEN
       END;
     END IF;
     EXECUTE format('DELETE FROM %s %s', scope, target);
   END $$;


CREATE FUNCTION tidemark.find_source(source text) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
  DECLARE
    ids uuid[] := ARRAY(SELECT id FROM tidemark.sources WHERE source IN (name, id::text));
  BEGIN
    IF cardinality(ids) <> 1 THEN
      RAISE '% sources here are named %', cardinality(ids), source USING HINT = 'Give a name or an id from tidemark.sources.';
    END IF;
    RETURN ids[1];
  END $$;


CREATE FUNCTION tidemark.place_sequence(source uuid, upstream oid, subject regclass, seen jsonb, may_go_back boolean, to_lock boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
  DECLARE
    wanted record;
    present record;
    known tidemark.sequences;
    reached bigint := seen ->> 'value';
    used boolean := seen ->> 'isCalled';
    bound bigint;
    is_altered boolean;
  BEGIN
    IF EXISTS (SELECT FROM tidemark.released WHERE source_id = source) THEN
      may_go_back := false;
      to_lock := false;
    END IF;
    SELECT * INTO wanted FROM jsonb_to_record(seen -> 'options')
      AS (type regtype, increment bigint, min bigint, max bigint, start bigint, cache bigint, cycle boolean);
    bound := CASE WHEN wanted.increment > 0 THEN wanted.max ELSE wanted.min END;
    SELECT * INTO known FROM tidemark.sequences WHERE target = subject ORDER BY locked DESC LIMIT 1;
    EXECUTE format('SELECT last_value, is_called FROM %s', subject) INTO present;
    SELECT (seqtypid, seqincrement, seqmin, seqmax, seqstart, seqcache, seqcycle) <> (wanted.type::oid, wanted.increment,
        wanted.min, wanted.max, wanted.start, wanted.cache, wanted.cycle AND NOT to_lock)
      OR to_lock <> coalesce(known.locked, false) OR to_lock AND present.last_value <> bound
      INTO is_altered FROM pg_sequence WHERE seqrelid = subject;
    IF known.locked THEN
      present.last_value := known.last_value;
      present.is_called := known.is_called;
    END IF;

    -- A sequence that was only just created has no position to defend.
    IF NOT may_go_back AND (present.is_called OR known.target IS NOT NULL)
      AND present.last_value BETWEEN wanted.min AND wanted.max
      AND (present.last_value::numeric * sign(wanted.increment::numeric), present.is_called)
        >= (reached::numeric * sign(wanted.increment::numeric), used) THEN
      reached := present.last_value;
      used := present.is_called;
    END IF;

    -- RESTART makes a new file, so that the setval below commits with the row here, and sessions forget cached values.
    IF is_altered THEN
      EXECUTE format('ALTER SEQUENCE %s AS %s INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %s CYCLE RESTART',
        subject, wanted.type, wanted.increment, wanted.min, wanted.max, wanted.start, wanted.cache,
        CASE WHEN to_lock OR NOT wanted.cycle THEN 'NO' END);
    END IF;
    IF is_altered AND to_lock THEN
      PERFORM setval(subject, bound);
    ELSIF is_altered OR NOT to_lock AND (reached, used) <> (present.last_value, present.is_called) THEN
      PERFORM setval(subject, reached, used);
    END IF;
    INSERT INTO tidemark.sequences AS s VALUES (source, upstream, subject, reached, used, to_lock, seen)
    ON CONFLICT (source_id, upstream_oid) DO UPDATE SET target = subject, last_value = reached, is_called = used,
      locked = to_lock, reading = seen,
      changed_at = CASE WHEN (s.last_value, s.is_called) = (reached, used) THEN s.changed_at ELSE now() END;
  END $$;


CREATE FUNCTION tidemark.release_sequences(source text, at_most integer DEFAULT NULL::integer) RETURNS integer
    LANGUAGE plpgsql
    AS $$
  DECLARE
    found_id uuid := tidemark.find_source(source);
    batch oid[];
  BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('tidemark sequences'), hashtext(found_id::text));
    INSERT INTO tidemark.released VALUES (found_id) ON CONFLICT DO NOTHING;
    batch := ARRAY(SELECT target FROM tidemark.sequences WHERE source_id = found_id AND locked LIMIT at_most);
    IF at_most IS NULL THEN
      PERFORM tidemark.advance_past_columns(subject) FROM (
        WITH copied AS (
          SELECT to_regclass(format('%I.%I', schema_name, table_name)) AS oid FROM tidemark.exports WHERE source_id = found_id AND loaded)
        SELECT sequence_oid FROM tidemark.sequence_columns
        WHERE table_oid IN (SELECT oid FROM copied UNION SELECT pg_partition_ancestors(oid) FROM copied)
        UNION SELECT target::oid FROM tidemark.sequences WHERE source_id = found_id) used (subject);
    -- A cutover, which releases in batches, has set the positions itself.
    ELSIF NOT EXISTS (SELECT FROM tidemark.sources WHERE id = found_id AND epoch = '00000000-0000-0000-0000-000000000000') THEN
      PERFORM tidemark.advance_past_columns(subject) FROM unnest(batch) subject;
    END IF;
    PERFORM tidemark.unlock_sequence(s) FROM tidemark.sequences s WHERE source_id = found_id AND target::oid = ANY (batch);
    RETURN cardinality(batch);
  END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE tidemark.sequences (
    source_id uuid NOT NULL,
    upstream_oid oid NOT NULL,
    target regclass NOT NULL,
    last_value bigint NOT NULL,
    is_called boolean NOT NULL,
    locked boolean NOT NULL,
    reading jsonb NOT NULL,
    changed_at timestamp with time zone DEFAULT now() NOT NULL
)
WITH (fillfactor='50');


CREATE FUNCTION tidemark.unlock_sequence(known tidemark.sequences) RETURNS void
    LANGUAGE plpgsql
    AS $$
  BEGIN
    IF known.locked AND EXISTS (SELECT FROM pg_sequence WHERE seqrelid = known.target) THEN
      EXECUTE format('ALTER SEQUENCE %s %s CYCLE RESTART', known.target,
        CASE WHEN known.reading -> 'options' -> 'cycle' = 'false' THEN 'NO' END);
      PERFORM setval(known.target, known.last_value, known.is_called);
    END IF;
    UPDATE tidemark.sequences SET locked = false WHERE (source_id, upstream_oid) = (known.source_id, known.upstream_oid);
  END $$;


CREATE TABLE public.orders (
    id integer NOT NULL,
    state public.state DEFAULT 'open'::public.state NOT NULL,
    note text
);


CREATE SEQUENCE public.orders_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


ALTER SEQUENCE public.orders_id_seq OWNED BY public.orders.id;


CREATE TABLE public.stock (
    id integer NOT NULL,
    count integer,
    CONSTRAINT in_the_way CHECK ((count >= 0))
);


CREATE TABLE public.visits (
    page text
);


CREATE TABLE tidemark.approvals (
    source_id uuid NOT NULL,
    id text NOT NULL
);


CREATE TABLE tidemark.copies (
    export_id uuid NOT NULL,
    token uuid NOT NULL,
    progress json NOT NULL
);


CREATE TABLE tidemark.enum_labels (
    source_id uuid NOT NULL,
    upstream_oid oid NOT NULL,
    label text NOT NULL
);


CREATE TABLE tidemark.exports (
    id uuid NOT NULL,
    source_id uuid NOT NULL,
    schema_name text NOT NULL,
    table_name text NOT NULL,
    loaded boolean NOT NULL,
    state json NOT NULL,
    baseline json
);


CREATE TABLE tidemark.flushes (
    source_id uuid NOT NULL,
    "position" pg_lsn NOT NULL
)
WITH (fillfactor='10');


CREATE TABLE tidemark.format (
    version integer
);

ALTER TABLE ONLY tidemark.format REPLICA IDENTITY FULL;


CREATE TABLE tidemark.key_notes (
    export_id uuid NOT NULL,
    sequence bigint NOT NULL,
    first_commit pg_lsn NOT NULL,
    last_commit pg_lsn NOT NULL,
    key_count integer NOT NULL,
    sealed_keys text
);
ALTER TABLE ONLY tidemark.key_notes ALTER COLUMN sealed_keys SET STORAGE EXTERNAL;


ALTER TABLE tidemark.key_notes ALTER COLUMN sequence ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidemark.key_notes_sequence_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE tidemark.lifted (
    source_id uuid NOT NULL,
    kind text NOT NULL,
    object oid NOT NULL,
    holder oid NOT NULL,
    name name NOT NULL,
    label text NOT NULL,
    details jsonb NOT NULL
);


CREATE VIEW tidemark."origins_42a3ab58-411c-4657-9e68-b224c6489f74" AS
 SELECT;


COMMENT ON VIEW tidemark."origins_42a3ab58-411c-4657-9e68-b224c6489f74" IS '[{"tables":["public.orders","public.stock","public.visits"],"parents":[],"origins":[{"sourceId":"42a3ab58-411c-4657-9e68-b224c6489f74","sourceName":"sample","slot":"tidemark_sample","systemIdentifier":"7725755438532144436","databaseOid":16385,"isStandby":false,"isPending":false}]}]';


CREATE TABLE tidemark.parked (
    export_id uuid NOT NULL,
    sequence bigint NOT NULL,
    first_commit pg_lsn NOT NULL,
    last_commit pg_lsn NOT NULL,
    changes bytea NOT NULL
);
ALTER TABLE ONLY tidemark.parked ALTER COLUMN changes SET STORAGE EXTERNAL;


ALTER TABLE tidemark.parked ALTER COLUMN sequence ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidemark.parked_sequence_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE tidemark.released (
    source_id uuid NOT NULL
);


CREATE VIEW tidemark.sequence_columns AS
 SELECT used.sequence_oid,
    used.table_oid,
    used.attnum
   FROM (( SELECT pg_depend.objid AS sequence_oid,
            pg_depend.refobjid AS table_oid,
            pg_depend.refobjsubid AS attnum
           FROM pg_depend
          WHERE ((pg_depend.classid = ('pg_class'::regclass)::oid) AND (pg_depend.refclassid = pg_depend.classid) AND (pg_depend.deptype = ANY (ARRAY['a'::"char", 'i'::"char"])))
        UNION
         SELECT pg_depend.refobjid,
            e.adrelid,
            e.adnum
           FROM (pg_depend
             JOIN pg_attrdef e ON ((e.oid = pg_depend.objid)))
          WHERE ((pg_depend.classid = ('pg_attrdef'::regclass)::oid) AND (pg_depend.refclassid = ('pg_class'::regclass)::oid))) used
     JOIN pg_sequence ON ((pg_sequence.seqrelid = used.sequence_oid)));


CREATE TABLE tidemark.sources (
    id uuid NOT NULL,
    name text NOT NULL,
    epoch uuid NOT NULL,
    generation integer DEFAULT 0 NOT NULL,
    "position" pg_lsn DEFAULT '0/0'::pg_lsn NOT NULL,
    last_commit jsonb,
    publication_oids oid[] DEFAULT '{}'::oid[] NOT NULL
)
WITH (fillfactor='10');


CREATE TABLE tidemark.switches (
    system_identifier text NOT NULL,
    database_oid oid NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);


CREATE TABLE tidemark.write_refusals (
    source_id uuid NOT NULL,
    reason text NOT NULL,
    previous text,
    has_ended_sessions boolean DEFAULT false NOT NULL
);


ALTER TABLE ONLY public.orders ALTER COLUMN id SET DEFAULT nextval('public.orders_id_seq'::regclass);


COPY public.orders (id, state, note) FROM stdin;
2	open	größer
1	paid	first
\.


COPY public.stock (id, count) FROM stdin;
1	1
2	2
\.


COPY public.visits (page) FROM stdin;
/
\.


COPY tidemark.approvals (source_id, id) FROM stdin;
\.


COPY tidemark.copies (export_id, token, progress) FROM stdin;
\.


COPY tidemark.enum_labels (source_id, upstream_oid, label) FROM stdin;
42a3ab58-411c-4657-9e68-b224c6489f74	16388	open
42a3ab58-411c-4657-9e68-b224c6489f74	16390	paid
\.


COPY tidemark.exports (id, source_id, schema_name, table_name, loaded, state, baseline) FROM stdin;
2c29859e-e5f3-4991-9c31-c213cacc0e3f	42a3ab58-411c-4657-9e68-b224c6489f74	public	orders	t	{"relationOid":16392,"chosenAs":{"sqlName":"public.orders","schema":"public","ancestors":[]},"choiceRevision":0,"existingRows":"refuse","keepsRows":false,"savesRows":false,"kept":false,"snapshotRecords":2,"drift":0,"lastRefresh":{"jobId":"9782e779-4087-4993-af5d-91ff8fad4cf5","inserted":0,"updated":0,"deleted":0},"formerNeeds":[],"status":"streaming","offset":null,"state":{"name":"streaming"}}	{"shape":{"oid":16392,"schema":"public","name":"orders","sqlName":"public.orders","columnSlots":3,"relfilenode":16392,"toastOid":16399,"unlogged":false,"attachment":"","columns":[{"attnum":1,"name":"id","typeOid":23,"typeModifier":-1,"generated":"no","catalogXmin":"2002","expressionOid":16395,"generationDigest":null},{"attnum":2,"name":"state","typeOid":16387,"typeModifier":-1,"generated":"no","catalogXmin":"2002","expressionOid":16396,"generationDigest":null},{"attnum":3,"name":"note","typeOid":25,"typeModifier":-1,"generated":"no","catalogXmin":"2002","expressionOid":null,"generationDigest":null}],"leaves":null,"definitionDigest":"4L-GBDg_0WDY25TwKOcxGgvOsQSjWRtG83QDg7vXOpk","identity":"key","keyColumns":["id"],"types":[{"oid":16387,"name":"public.state","labels":[{"oid":16388,"label":"open","catalogXmin":"2001","isOriginal":true},{"oid":16390,"label":"paid","catalogXmin":"2001","isOriginal":true}],"attributes":[],"heldBy":[2]}]},"membership":"[\\"16416\\",\\"1001\\",\\"2008\\"][\\"16418\\",\\"0110\\",\\"2009\\"]","appendOnly":false,"definition":{"oid":16392,"name":"orders","schema":"public","options":[],"partitionOf":null,"partitionKey":null,"replicaIdentity":"DEFAULT","inheritanceParents":[],"inheritanceChildren":[],"columns":[{"attnum":1,"name":"id","type":"integer","collation":null,"generated":"no","expression":"nextval('public.orders_id_seq'::regclass)","expressionOid":16395,"lateDefault":false,"inherited":false,"inheritedNotNull":false,"notNull":true,"notNullConstraint":{"name":"orders_id_not_null","noInherit":false},"identity":null,"ownedSequences":[{"name":"orders_id_seq","schema":"public"}],"tuning":[]},{"attnum":2,"name":"state","type":"public.state","collation":null,"generated":"no","expression":"'open'::public.state","expressionOid":16396,"lateDefault":false,"inherited":false,"inheritedNotNull":false,"notNull":true,"notNullConstraint":{"name":"orders_state_not_null","noInherit":false},"identity":null,"ownedSequences":[],"tuning":[]},{"attnum":3,"name":"note","type":"text","collation":null,"generated":"no","expression":null,"expressionOid":null,"lateDefault":false,"inherited":false,"inheritedNotNull":false,"notNull":false,"notNullConstraint":null,"identity":null,"ownedSequences":[],"tuning":[]}],"checks":[],"indexes":[{"oid":16401,"name":"orders_pkey","kind":"primary key","clause":"PRIMARY KEY (id)","options":[],"statistics":[],"clustered":false,"adoptable":true,"parentIndex":null,"columns":["id"]}],"prerequisites":[{"oid":2200,"kind":"schema","name":"public","create":["CREATE SCHEMA public"],"schema":"public","signature":"","description":"schema public","optional":false,"late":false},{"oid":16391,"kind":"sequence","name":"orders_id_seq","create":["CREATE SEQUENCE public.orders_id_seq AS integer INCREMENT BY 1 MINVALUE 1 MAXVALUE 2147483647 START WITH 1 CACHE 1 NO CYCLE"],"schema":"public","signature":"","description":"sequence public.orders_id_seq","optional":false,"late":false},{"oid":16387,"kind":"type","name":"state","create":["CREATE TYPE public.state AS ENUM ('open', 'paid')"],"labels":[{"oid":16388,"label":"open"},{"oid":16390,"label":"paid"}],"schema":"public","signature":"","description":"type public.state","optional":false,"late":false}],"searchPath":null}}
85683957-1b58-4107-a588-6c682494c973	42a3ab58-411c-4657-9e68-b224c6489f74	public	stock	t	{"relationOid":16403,"chosenAs":{"sqlName":"public.stock","schema":"public","ancestors":[]},"choiceRevision":0,"existingRows":"refuse","keepsRows":false,"savesRows":false,"kept":false,"snapshotRecords":2,"drift":0,"lastRefresh":null,"formerNeeds":[],"status":"held","offset":"0/17CF870","state":{"name":"held","problem":{"code":"constraint_violated","message":"new row for relation \\"stock\\" violates check constraint \\"in_the_way\\"","hint":"Drop or relax the constraint in the destination and the table goes on by itself. If a stray row is in the way, refresh the table."}}}	{"shape":{"oid":16403,"schema":"public","name":"stock","sqlName":"public.stock","columnSlots":2,"relfilenode":16403,"toastOid":0,"unlogged":false,"attachment":"","columns":[{"attnum":1,"name":"id","typeOid":23,"typeModifier":-1,"generated":"no","catalogXmin":"2003","expressionOid":null,"generationDigest":null},{"attnum":2,"name":"count","typeOid":23,"typeModifier":-1,"generated":"no","catalogXmin":"2003","expressionOid":null,"generationDigest":null}],"leaves":null,"definitionDigest":"ot1aSUjvcFUZLpM3zQ4QSANyf6nFGyyVIUsdf4x1vqk","identity":"key","keyColumns":["id"],"types":[]},"membership":"[\\"16417\\",\\"1001\\",\\"2008\\"][\\"16419\\",\\"0110\\",\\"2009\\"]","appendOnly":false,"definition":{"oid":16403,"name":"stock","schema":"public","options":[],"partitionOf":null,"partitionKey":null,"replicaIdentity":"DEFAULT","inheritanceParents":[],"inheritanceChildren":[],"columns":[{"attnum":1,"name":"id","type":"integer","collation":null,"generated":"no","expression":null,"expressionOid":null,"lateDefault":false,"inherited":false,"inheritedNotNull":false,"notNull":true,"notNullConstraint":{"name":"stock_id_not_null","noInherit":false},"identity":null,"ownedSequences":[],"tuning":[]},{"attnum":2,"name":"count","type":"integer","collation":null,"generated":"no","expression":null,"expressionOid":null,"lateDefault":false,"inherited":false,"inheritedNotNull":false,"notNull":false,"notNullConstraint":null,"identity":null,"ownedSequences":[],"tuning":[]}],"checks":[],"indexes":[{"oid":16407,"name":"stock_pkey","kind":"primary key","clause":"PRIMARY KEY (id)","options":[],"statistics":[],"clustered":false,"adoptable":true,"parentIndex":null,"columns":["id"]}],"prerequisites":[{"oid":2200,"kind":"schema","name":"public","create":["CREATE SCHEMA public"],"schema":"public","signature":"","description":"schema public","optional":false,"late":false}],"searchPath":null}}
e144aa5c-d88f-4095-8d5d-d20bd13ed77c	42a3ab58-411c-4657-9e68-b224c6489f74	public	visits	t	{"relationOid":16409,"chosenAs":{"sqlName":"public.visits","schema":"public","ancestors":[]},"choiceRevision":0,"existingRows":"refuse","keepsRows":false,"savesRows":false,"kept":false,"snapshotRecords":0,"drift":0,"lastRefresh":null,"formerNeeds":[],"status":"streaming","offset":null,"state":{"name":"streaming"}}	{"shape":{"oid":16409,"schema":"public","name":"visits","sqlName":"public.visits","columnSlots":1,"relfilenode":16409,"toastOid":16412,"unlogged":false,"attachment":"","columns":[{"attnum":1,"name":"page","typeOid":25,"typeModifier":-1,"generated":"no","catalogXmin":"2004","expressionOid":null,"generationDigest":null}],"leaves":null,"definitionDigest":"m6-jX9GNhtUclwtoWuGMlAfgqsgvXJdUCNfnNUTGCDE","identity":"full","keyColumns":[],"types":[]},"membership":"[\\"16420\\",\\"1001\\",\\"2008\\"][\\"16421\\",\\"0110\\",\\"2009\\"]","appendOnly":false,"definition":{"oid":16409,"name":"visits","schema":"public","options":[],"partitionOf":null,"partitionKey":null,"replicaIdentity":"DEFAULT","inheritanceParents":[],"inheritanceChildren":[],"columns":[{"attnum":1,"name":"page","type":"text","collation":null,"generated":"no","expression":null,"expressionOid":null,"lateDefault":false,"inherited":false,"inheritedNotNull":false,"notNull":false,"notNullConstraint":null,"identity":null,"ownedSequences":[],"tuning":[]}],"checks":[],"indexes":[],"prerequisites":[{"oid":2200,"kind":"schema","name":"public","create":["CREATE SCHEMA public"],"schema":"public","signature":"","description":"schema public","optional":false,"late":false}],"searchPath":null}}
\.


COPY tidemark.flushes (source_id, "position") FROM stdin;
\.


COPY tidemark.format (version) FROM stdin;
5
\.


COPY tidemark.key_notes (export_id, sequence, first_commit, last_commit, key_count, sealed_keys) FROM stdin;
\.


COPY tidemark.lifted (source_id, kind, object, holder, name, label, details) FROM stdin;
\.


COPY tidemark.parked (export_id, sequence, first_commit, last_commit, changes) FROM stdin;
85683957-1b58-4107-a588-6c682494c973	1	0/17CF9B0	0/17CFA20	\\x000000154200000000017cf9b00000000000000000000000000000003052000040137075626c69630073746f636b006400020169640000000017ffffffff00636f756e740000000017ffffffff0000001555000040134e000274000000013174000000022d31000000154200000000017cfa200000000000000000000000000000000f44000040134b00027400000001326e
85683957-1b58-4107-a588-6c682494c973	2	0/17CFAD0	0/17CFAD0	\\x000000154200000000017cfad00000000000000000000000000000003052000040137075626c69630073746f636b006400020169640000000017ffffffff00636f756e740000000017ffffffff0000000f49000040134e00027400000001336e
\.


COPY tidemark.released (source_id) FROM stdin;
\.


COPY tidemark.sequences (source_id, upstream_oid, target, last_value, is_called, locked, reading, changed_at) FROM stdin;
42a3ab58-411c-4657-9e68-b224c6489f74	16391	public.orders_id_seq	2	t	f	{"run": "2027-01-01 08:36:51.859767+00 2027-01-01 08:36:51.492232+00", "file": 16391, "name": "orders_id_seq", "value": "2", "schema": "public", "options": {"max": "2147483647", "min": "1", "type": "integer", "cache": "1", "cycle": false, "start": "1", "increment": "1"}, "isCalled": true}	2027-01-01 08:36:52.606627+00
\.


COPY tidemark.sources (id, name, epoch, generation, "position", last_commit, publication_oids) FROM stdin;
42a3ab58-411c-4657-9e68-b224c6489f74	sample	caef069e-bddf-4325-be6c-ce592d706a0e	1	0/6000098	{"lsn": "0/17CFAD0", "xid": 2017, "micros": "852107812923017"}	{16414,16415}
\.


COPY tidemark.switches (system_identifier, database_oid, at) FROM stdin;
\.


COPY tidemark.write_refusals (source_id, reason, previous, has_ended_sessions) FROM stdin;
\.


SELECT pg_catalog.setval('public.orders_id_seq', 2, true);


SELECT pg_catalog.setval('tidemark.key_notes_sequence_seq', 1, false);


SELECT pg_catalog.setval('tidemark.parked_sequence_seq', 2, true);


ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);


ALTER TABLE ONLY public.stock
    ADD CONSTRAINT stock_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidemark.approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (source_id, id);


ALTER TABLE ONLY tidemark.copies
    ADD CONSTRAINT copies_pkey PRIMARY KEY (export_id);


ALTER TABLE ONLY tidemark.enum_labels
    ADD CONSTRAINT enum_labels_pkey PRIMARY KEY (source_id, upstream_oid, label);


ALTER TABLE ONLY tidemark.exports
    ADD CONSTRAINT exports_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidemark.flushes
    ADD CONSTRAINT flushes_pkey PRIMARY KEY (source_id);


ALTER TABLE ONLY tidemark.key_notes
    ADD CONSTRAINT key_notes_pkey PRIMARY KEY (export_id, sequence);


ALTER TABLE ONLY tidemark.lifted
    ADD CONSTRAINT lifted_pkey PRIMARY KEY (source_id, kind, object);


ALTER TABLE ONLY tidemark.lifted
    ADD CONSTRAINT lifted_source_id_kind_holder_name_key UNIQUE (source_id, kind, holder, name);


ALTER TABLE ONLY tidemark.parked
    ADD CONSTRAINT parked_pkey PRIMARY KEY (export_id, sequence);


ALTER TABLE ONLY tidemark.released
    ADD CONSTRAINT released_pkey PRIMARY KEY (source_id);


ALTER TABLE ONLY tidemark.sequences
    ADD CONSTRAINT sequences_pkey PRIMARY KEY (source_id, upstream_oid);


ALTER TABLE ONLY tidemark.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidemark.switches
    ADD CONSTRAINT switches_pkey PRIMARY KEY (system_identifier, database_oid);


ALTER TABLE ONLY tidemark.write_refusals
    ADD CONSTRAINT write_refusals_pkey PRIMARY KEY (source_id, reason);


CREATE INDEX sequences_target_idx ON tidemark.sequences USING btree (target);


CREATE UNIQUE INDEX table_belongs_to_one_source ON tidemark.exports USING btree (schema_name, table_name) WHERE loaded;


ALTER TABLE ONLY tidemark.approvals
    ADD CONSTRAINT approvals_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidemark.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidemark.copies
    ADD CONSTRAINT copies_export_id_fkey FOREIGN KEY (export_id) REFERENCES tidemark.exports(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidemark.enum_labels
    ADD CONSTRAINT enum_labels_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidemark.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidemark.exports
    ADD CONSTRAINT exports_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidemark.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidemark.flushes
    ADD CONSTRAINT flushes_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidemark.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidemark.key_notes
    ADD CONSTRAINT key_notes_export_id_fkey FOREIGN KEY (export_id) REFERENCES tidemark.exports(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidemark.lifted
    ADD CONSTRAINT lifted_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidemark.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidemark.parked
    ADD CONSTRAINT parked_export_id_fkey FOREIGN KEY (export_id) REFERENCES tidemark.exports(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidemark.released
    ADD CONSTRAINT released_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidemark.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidemark.sequences
    ADD CONSTRAINT sequences_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidemark.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidemark.write_refusals
    ADD CONSTRAINT write_refusals_source_id_fkey FOREIGN KEY (source_id) REFERENCES tidemark.sources(id) ON DELETE CASCADE;


