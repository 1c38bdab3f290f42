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

CREATE SCHEMA tidemark_store;


SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE tidemark_store.cutovers (
    source_id uuid NOT NULL,
    state json NOT NULL,
    upstream_schema json
);


CREATE TABLE tidemark_store.events (
    id bigint NOT NULL,
    source_id uuid NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    event json NOT NULL
);


ALTER TABLE tidemark_store.events ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tidemark_store.events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


CREATE TABLE tidemark_store.exports (
    source_id uuid NOT NULL,
    id text NOT NULL,
    settled boolean NOT NULL,
    state json NOT NULL
);


CREATE TABLE tidemark_store.jobs (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    source_id uuid NOT NULL,
    kind text NOT NULL,
    request json NOT NULL,
    status text DEFAULT 'running'::text NOT NULL,
    phase text DEFAULT 'queued'::text,
    cancel_requested boolean DEFAULT false NOT NULL,
    result json,
    error json,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    ended_at timestamp with time zone
);


CREATE TABLE tidemark_store.migrations (
    id integer NOT NULL,
    hash text NOT NULL,
    created_at bigint
);


CREATE SEQUENCE tidemark_store.migrations_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


ALTER SEQUENCE tidemark_store.migrations_id_seq OWNED BY tidemark_store.migrations.id;


CREATE TABLE tidemark_store.samples (
    source_id uuid NOT NULL,
    table_name text NOT NULL,
    second bigint NOT NULL,
    figures json
);


CREATE TABLE tidemark_store.sources (
    id uuid NOT NULL,
    name text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    definition json NOT NULL,
    sealed_urls text NOT NULL,
    table_choices json DEFAULT '{}'::json NOT NULL,
    choice_revision integer DEFAULT 0 NOT NULL,
    announcement json NOT NULL,
    slot text NOT NULL,
    upstream_identity json,
    destination_key text NOT NULL,
    intent text DEFAULT 'run'::text NOT NULL,
    generation integer DEFAULT 1 NOT NULL,
    launch_revision integer DEFAULT 1 NOT NULL,
    sync_requested bigint DEFAULT 1 NOT NULL,
    status text DEFAULT 'starting'::text NOT NULL,
    cutover_stage text,
    error json,
    warnings json DEFAULT '[]'::json NOT NULL,
    progress json,
    sync_completed bigint DEFAULT 0 NOT NULL,
    offset_regressions bigint DEFAULT 0 NOT NULL,
    exports_stamp uuid,
    export_samples_from bigint DEFAULT 0 NOT NULL,
    reported_at timestamp with time zone,
    worker_status text DEFAULT 'stopped'::text NOT NULL,
    worker_seen_at timestamp with time zone DEFAULT now() NOT NULL,
    worker_run integer DEFAULT 0 NOT NULL,
    worker_pid integer,
    worker_host text,
    worker_rss_bytes bigint,
    worker_restarts integer DEFAULT 0 NOT NULL
);


CREATE TABLE tidemark_store.verifications (
    source_id uuid NOT NULL,
    table_name text NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    result json NOT NULL
);


ALTER TABLE ONLY tidemark_store.migrations ALTER COLUMN id SET DEFAULT nextval('tidemark_store.migrations_id_seq'::regclass);


COPY tidemark_store.cutovers (source_id, state, upstream_schema) FROM stdin;
\.


COPY tidemark_store.events (id, source_id, at, event) FROM stdin;
1	f08dea06-d10d-4e1b-b6bf-81891860ced9	2026-12-25 16:31:08.507779+00	{"level":"info","code":"source_created","message":"The source was created."}
2	f08dea06-d10d-4e1b-b6bf-81891860ced9	2026-12-25 16:31:11.408821+00	{"level":"info","code":"slot_created","message":"Created slot tidemark_sample at 0/1BC9400."}
3	f08dea06-d10d-4e1b-b6bf-81891860ced9	2026-12-25 16:31:13.875779+00	{"level":"info","code":"refresh_requested","message":"Asked for a refresh of public.orders."}
4	f08dea06-d10d-4e1b-b6bf-81891860ced9	2026-12-25 16:31:15.261339+00	{"level":"info","code":"table_refreshed","table":"public.orders","message":"Refreshed: 0 rows inserted, 0 updated, 0 deleted."}
5	f08dea06-d10d-4e1b-b6bf-81891860ced9	2026-12-25 16:31:16.355771+00	{"level":"warning","code":"constraint_violated","table":"public.stock","message":"Held: new row for relation \\"stock\\" violates check constraint \\"in_the_way\\""}
\.


COPY tidemark_store.exports (source_id, id, settled, state) FROM stdin;
f08dea06-d10d-4e1b-b6bf-81891860ced9	b9ee354b-0e51-4479-b237-0e9defea92db	t	{"id":"b9ee354b-0e51-4479-b237-0e9defea92db","table":"public.orders","status":"streaming","phase":null,"error":null,"warnings":[],"refreshing":false,"append_only":false,"snapshot_records_known":2,"snapshot_records_staged":2,"snapshot_committed":true,"parked_bytes":0,"drift":0,"offset_regressions":0,"position":null,"messages_received":1,"bytes_received":33,"updates_staged":1,"updates_committed":1}
f08dea06-d10d-4e1b-b6bf-81891860ced9	c4660cf7-1c17-4317-9f6b-ab07d140ef7f	t	{"id":"c4660cf7-1c17-4317-9f6b-ab07d140ef7f","table":"public.visits","status":"streaming","phase":null,"error":null,"warnings":[{"code":"append_only","message":"Only this table's inserts are replicated: its updates and deletes are not published.","hint":"ALTER TABLE public.visits REPLICA IDENTITY FULL;"}],"refreshing":false,"append_only":true,"snapshot_records_known":0,"snapshot_records_staged":0,"snapshot_committed":true,"parked_bytes":0,"drift":0,"offset_regressions":0,"position":null,"messages_received":1,"bytes_received":14,"updates_staged":1,"updates_committed":1}
f08dea06-d10d-4e1b-b6bf-81891860ced9	eb728d7f-348a-45e3-80db-a5ea49958095	f	{"id":"eb728d7f-348a-45e3-80db-a5ea49958095","table":"public.stock","status":"held","phase":null,"error":{"code":"constraint_violated","message":"new row for relation \\"stock\\" violates check constraint \\"in_the_way\\"","hint":"Drop or relax the constraint in the destination and the table goes on by itself. If a stray row is in the way, refresh the table."},"warnings":[],"refreshing":false,"append_only":false,"snapshot_records_known":2,"snapshot_records_staged":2,"snapshot_committed":true,"parked_bytes":190,"drift":0,"offset_regressions":0,"position":{"offset_committed":"0/1BCAAB8","lag_bytes":71521760,"lag_seconds":1.552},"messages_received":3,"bytes_received":51,"updates_staged":3,"updates_committed":0}
\.


COPY tidemark_store.jobs (id, source_id, kind, request, status, phase, cancel_requested, result, error, created_at, ended_at) FROM stdin;
3695a27c-3039-4ff9-9808-d0a90d6e7963	f08dea06-d10d-4e1b-b6bf-81891860ced9	refresh	{"tables":["public.orders"],"preview":false}	succeeded	\N	f	{"preview":false,"inserted":0,"updated":0,"deleted":0,"tables":[{"table":"public.orders","inserted":0,"updated":0,"deleted":0}]}	\N	2026-12-25 16:31:13.875779+00	2026-12-25 16:31:15.394534+00
\.


COPY tidemark_store.migrations (id, hash, created_at) FROM stdin;
1	0760aaf9ba9a4f7d59f834d590eb86ffc2a0efacb0251a3dd491c11ec77d1344	1798209321620
\.


COPY tidemark_store.samples (source_id, table_name, second, figures) FROM stdin;
f08dea06-d10d-4e1b-b6bf-81891860ced9		1798216272	{"generation":1,"offset_known":"0/1BCAA00","offset_committed":"0/1BCAA00","lag_bytes":0,"lag_seconds":0,"messages_received":0,"bytes_received":0,"updates_staged":0,"updates_committed":0,"holders":[{"server":"primary","kind":"slot","name":"tidemark_sample","xmin_age":null,"catalog_xmin_age":0,"retained_wal_bytes":56}],"snapshot_records_known":0,"snapshot_records_staged":0,"snapshot_committed":false,"retained_wal_bytes":5688,"replay_lag_bytes":null,"replay_lag_seconds":null}
f08dea06-d10d-4e1b-b6bf-81891860ced9	public.orders	1798216272	{"position":{"offset_committed":"0/1BC9400","lag_bytes":5632,"lag_seconds":0.17},"messages_received":0,"bytes_received":0,"updates_staged":0,"updates_committed":0,"snapshot_records_known":0,"snapshot_records_staged":0,"snapshot_committed":false}
f08dea06-d10d-4e1b-b6bf-81891860ced9	public.stock	1798216272	{"position":{"offset_committed":"0/1BC9400","lag_bytes":5632,"lag_seconds":0.17},"messages_received":0,"bytes_received":0,"updates_staged":0,"updates_committed":0,"snapshot_records_known":0,"snapshot_records_staged":0,"snapshot_committed":false}
f08dea06-d10d-4e1b-b6bf-81891860ced9	public.visits	1798216272	{"position":{"offset_committed":"0/1BC9400","lag_bytes":5632,"lag_seconds":0.17},"messages_received":0,"bytes_received":0,"updates_staged":0,"updates_committed":0,"snapshot_records_known":0,"snapshot_records_staged":0,"snapshot_committed":false}
f08dea06-d10d-4e1b-b6bf-81891860ced9		1798216273	{"generation":1,"offset_known":"0/1BCAA00","offset_committed":"0/1BCAA00","lag_bytes":0,"lag_seconds":0,"messages_received":0,"bytes_received":0,"updates_staged":0,"updates_committed":0,"holders":[{"server":"primary","kind":"slot","name":"tidemark_sample","xmin_age":null,"catalog_xmin_age":0,"retained_wal_bytes":56}],"snapshot_records_known":4,"snapshot_records_staged":4,"snapshot_committed":true,"retained_wal_bytes":56,"replay_lag_bytes":null,"replay_lag_seconds":null}
f08dea06-d10d-4e1b-b6bf-81891860ced9	public.orders	1798216273	{"position":null,"messages_received":0,"bytes_received":0,"updates_staged":0,"updates_committed":0,"snapshot_records_known":2,"snapshot_records_staged":2,"snapshot_committed":true}
f08dea06-d10d-4e1b-b6bf-81891860ced9	public.stock	1798216273	{"position":null,"messages_received":0,"bytes_received":0,"updates_staged":0,"updates_committed":0,"snapshot_records_known":2,"snapshot_records_staged":2,"snapshot_committed":true}
f08dea06-d10d-4e1b-b6bf-81891860ced9	public.visits	1798216273	{"position":null,"messages_received":0,"bytes_received":0,"updates_staged":0,"updates_committed":0,"snapshot_records_known":0,"snapshot_records_staged":0,"snapshot_committed":true}
f08dea06-d10d-4e1b-b6bf-81891860ced9		1798216274	{"generation":1,"offset_known":"0/1BCAA00","offset_committed":"0/1BCAA00","lag_bytes":0,"lag_seconds":0,"messages_received":0,"bytes_received":0,"updates_staged":0,"updates_committed":0,"holders":[{"server":"primary","kind":"slot","name":"tidemark_sample","xmin_age":null,"catalog_xmin_age":0,"retained_wal_bytes":56}],"snapshot_records_known":4,"snapshot_records_staged":4,"snapshot_committed":true,"retained_wal_bytes":56,"replay_lag_bytes":null,"replay_lag_seconds":null}
f08dea06-d10d-4e1b-b6bf-81891860ced9	public.orders	1798216274	{"position":null,"messages_received":0,"bytes_received":0,"updates_staged":0,"updates_committed":0,"snapshot_records_known":2,"snapshot_records_staged":2,"snapshot_committed":true}
f08dea06-d10d-4e1b-b6bf-81891860ced9		1798216275	{"generation":1,"offset_known":"0/1BCAA38","offset_committed":"0/1BCAA38","lag_bytes":0,"lag_seconds":0,"messages_received":0,"bytes_received":0,"updates_staged":0,"updates_committed":0,"holders":[{"server":"primary","kind":"slot","name":"tidemark_sample","xmin_age":null,"catalog_xmin_age":0,"retained_wal_bytes":56}],"snapshot_records_known":4,"snapshot_records_staged":4,"snapshot_committed":true,"retained_wal_bytes":56,"replay_lag_bytes":null,"replay_lag_seconds":null}
f08dea06-d10d-4e1b-b6bf-81891860ced9	public.orders	1798216275	{"position":null,"messages_received":0,"bytes_received":0,"updates_staged":0,"updates_committed":0,"snapshot_records_known":2,"snapshot_records_staged":2,"snapshot_committed":true}
f08dea06-d10d-4e1b-b6bf-81891860ced9		1798216276	{"generation":1,"offset_known":"0/3000000","offset_committed":"0/2000000","lag_bytes":16777216,"lag_seconds":0.097,"messages_received":19,"bytes_received":498,"updates_staged":5,"updates_committed":2,"holders":[{"server":"primary","kind":"transaction","name":"process 7107 of postgres","xmin_age":0,"catalog_xmin_age":null,"retained_wal_bytes":null},{"server":"primary","kind":"slot","name":"tidemark_sample","xmin_age":null,"catalog_xmin_age":5,"retained_wal_bytes":31094272}],"snapshot_records_known":4,"snapshot_records_staged":4,"snapshot_committed":true,"retained_wal_bytes":21190144,"replay_lag_bytes":null,"replay_lag_seconds":null}
f08dea06-d10d-4e1b-b6bf-81891860ced9	public.orders	1798216276	{"position":null,"messages_received":1,"bytes_received":33,"updates_staged":1,"updates_committed":1,"snapshot_records_known":2,"snapshot_records_staged":2,"snapshot_committed":true}
f08dea06-d10d-4e1b-b6bf-81891860ced9	public.stock	1798216276	{"position":{"offset_committed":"0/1BCAAB8","lag_bytes":21189960,"lag_seconds":0.503},"messages_received":3,"bytes_received":51,"updates_staged":3,"updates_committed":0,"snapshot_records_known":2,"snapshot_records_staged":2,"snapshot_committed":true}
f08dea06-d10d-4e1b-b6bf-81891860ced9	public.visits	1798216276	{"position":null,"messages_received":1,"bytes_received":14,"updates_staged":1,"updates_committed":1,"snapshot_records_known":0,"snapshot_records_staged":0,"snapshot_committed":true}
f08dea06-d10d-4e1b-b6bf-81891860ced9		1798216277	{"generation":1,"offset_known":"0/6000098","offset_committed":"0/6000098","lag_bytes":0,"lag_seconds":0,"messages_received":19,"bytes_received":498,"updates_staged":5,"updates_committed":2,"holders":[{"server":"primary","kind":"transaction","name":"process 7107 of postgres","xmin_age":0,"catalog_xmin_age":null,"retained_wal_bytes":null},{"server":"primary","kind":"slot","name":"tidemark_sample","xmin_age":null,"catalog_xmin_age":5,"retained_wal_bytes":31094272}],"snapshot_records_known":4,"snapshot_records_staged":4,"snapshot_committed":true,"retained_wal_bytes":71521792,"replay_lag_bytes":null,"replay_lag_seconds":null}
f08dea06-d10d-4e1b-b6bf-81891860ced9	public.stock	1798216277	{"position":{"offset_committed":"0/1BCAAB8","lag_bytes":71521760,"lag_seconds":1.552},"messages_received":3,"bytes_received":51,"updates_staged":3,"updates_committed":0,"snapshot_records_known":2,"snapshot_records_staged":2,"snapshot_committed":true}
\.


COPY tidemark_store.sources (id, name, created_at, definition, sealed_urls, table_choices, choice_revision, announcement, slot, upstream_identity, destination_key, intent, generation, launch_revision, sync_requested, status, cutover_stage, error, warnings, progress, sync_completed, offset_regressions, exports_stamp, export_samples_from, reported_at, worker_status, worker_seen_at, worker_run, worker_pid, worker_host, worker_rss_bytes, worker_restarts) FROM stdin;
f08dea06-d10d-4e1b-b6bf-81891860ced9	sample	2026-12-25 16:31:08.507779+00	{"name":"sample","tables":"all","publication":null,"existing_rows":"refuse","on_table_trouble":"isolate","schema_changes":"follow","sequences":"follow","horizon_guard":"off","verify_every_seconds":null,"parked_bytes_max":10737418240,"copy_connections":4,"parallel_copy_bytes_min":67108864,"upstream":{"host":"127.0.0.1","port":27616,"database":"sample","role":"app"},"destination":{"host":"127.0.0.1","port":20074,"database":"sample","role":"app"},"primary":null}	+8zITD7PD+6ODdQyQKFwsBzB6d1dW9dgToO1tGoO4BKJg4gXtTlSSBPgtiBiTzjsi2u8Cu2fPnvqHMfwCPT0kyNkt+Vy8iQQUUjJNJ5RVA4u+TVKpZ4+NyyOU1M9opfZytLV32fgmb6gVdpGv1hrkYoDG2bbrv59ntW+z/JOWI/dyICe7WE0fLCcbBbDuhxkQsJ4g4tsyvd5FpZt9SjtJOY=	{}	0	{"sync":1,"added":["public.orders","public.stock","public.visits"],"removed":[]}	tidemark_sample	{"systemIdentifier":"7000000000000000001","isPhysicalReplica":false,"timeline":1,"timelineHistory":""}	2026-12-25 16:30:59.459641+00 16553	run	1	1	4	starting	\N	\N	[]	{"generation":1,"offset_known":"0/6000098","offset_committed":"0/6000098","lag_bytes":0,"lag_seconds":0,"messages_received":19,"bytes_received":498,"updates_staged":5,"updates_committed":2,"upstream":{"version":"18.6","is_physical_replica":false,"timeline":1,"started_at":"2026-12-25T16:31:06.858436Z","retained_wal_bytes":71521792,"retained_wal_bytes_max":null,"replica":null}}	4	0	fad2dacc-7743-4f44-a90e-b42be323312a	0	2026-12-25 16:31:17.404686+00	stopped	2026-12-25 16:31:17.954665+00	1	\N	localhost	\N	0
\.


COPY tidemark_store.verifications (source_id, table_name, at, result) FROM stdin;
\.


SELECT pg_catalog.setval('tidemark_store.events_id_seq', 5, true);


SELECT pg_catalog.setval('tidemark_store.migrations_id_seq', 1, true);


ALTER TABLE ONLY tidemark_store.cutovers
    ADD CONSTRAINT cutovers_source_id_pk PRIMARY KEY (source_id);


ALTER TABLE ONLY tidemark_store.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidemark_store.exports
    ADD CONSTRAINT exports_source_id_id_pk PRIMARY KEY (source_id, id);


ALTER TABLE ONLY tidemark_store.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidemark_store.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidemark_store.samples
    ADD CONSTRAINT samples_source_id_table_name_second_pk PRIMARY KEY (source_id, table_name, second);


ALTER TABLE ONLY tidemark_store.sources
    ADD CONSTRAINT sources_name_unique UNIQUE (name);


ALTER TABLE ONLY tidemark_store.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (id);


ALTER TABLE ONLY tidemark_store.sources
    ADD CONSTRAINT sources_slot_unique UNIQUE (slot);


ALTER TABLE ONLY tidemark_store.verifications
    ADD CONSTRAINT verifications_source_id_table_name_pk PRIMARY KEY (source_id, table_name);


CREATE INDEX events_by_source ON tidemark_store.events USING btree (source_id, id);


CREATE INDEX jobs_by_source ON tidemark_store.jobs USING btree (source_id, created_at);


ALTER TABLE ONLY tidemark_store.cutovers
    ADD CONSTRAINT cutovers_source_id_sources_id_fk FOREIGN KEY (source_id) REFERENCES tidemark_store.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidemark_store.events
    ADD CONSTRAINT events_source_id_sources_id_fk FOREIGN KEY (source_id) REFERENCES tidemark_store.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidemark_store.exports
    ADD CONSTRAINT exports_source_id_sources_id_fk FOREIGN KEY (source_id) REFERENCES tidemark_store.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidemark_store.jobs
    ADD CONSTRAINT jobs_source_id_sources_id_fk FOREIGN KEY (source_id) REFERENCES tidemark_store.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidemark_store.samples
    ADD CONSTRAINT samples_source_id_sources_id_fk FOREIGN KEY (source_id) REFERENCES tidemark_store.sources(id) ON DELETE CASCADE;


ALTER TABLE ONLY tidemark_store.verifications
    ADD CONSTRAINT verifications_source_id_sources_id_fk FOREIGN KEY (source_id) REFERENCES tidemark_store.sources(id) ON DELETE CASCADE;


