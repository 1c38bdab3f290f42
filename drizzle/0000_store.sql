CREATE TABLE "tidemark_store"."cutovers" (
	"source_id" uuid NOT NULL,
	"state" json NOT NULL,
	"upstream_schema" json,
	CONSTRAINT "cutovers_source_id_pk" PRIMARY KEY("source_id")
);
--> statement-breakpoint
CREATE TABLE "tidemark_store"."verifications" (
	"source_id" uuid NOT NULL,
	"table_name" text NOT NULL,
	"at" timestamp with time zone DEFAULT now() NOT NULL,
	"result" json NOT NULL,
	CONSTRAINT "verifications_source_id_table_name_pk" PRIMARY KEY("source_id","table_name")
);
--> statement-breakpoint
CREATE TABLE "tidemark_store"."events" (
	"id" bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY (sequence name "tidemark_store"."events_id_seq" INCREMENT BY 1 MINVALUE 1 MAXVALUE 9223372036854775807 START WITH 1 CACHE 1),
	"source_id" uuid NOT NULL,
	"at" timestamp with time zone DEFAULT now() NOT NULL,
	"event" json NOT NULL
);
--> statement-breakpoint
CREATE TABLE "tidemark_store"."jobs" (
	"id" uuid PRIMARY KEY DEFAULT gen_random_uuid() NOT NULL,
	"source_id" uuid NOT NULL,
	"kind" text NOT NULL,
	"request" json NOT NULL,
	"status" text DEFAULT 'running' NOT NULL,
	"phase" text DEFAULT 'queued',
	"cancel_requested" boolean DEFAULT false NOT NULL,
	"result" json,
	"error" json,
	"created_at" timestamp with time zone DEFAULT now() NOT NULL,
	"ended_at" timestamp with time zone
);
--> statement-breakpoint
CREATE TABLE "tidemark_store"."samples" (
	"source_id" uuid NOT NULL,
	"table_name" text NOT NULL,
	"second" bigint NOT NULL,
	"figures" json,
	CONSTRAINT "samples_source_id_table_name_second_pk" PRIMARY KEY("source_id","table_name","second")
);
--> statement-breakpoint
CREATE TABLE "tidemark_store"."exports" (
	"source_id" uuid NOT NULL,
	"id" text NOT NULL,
	"settled" boolean NOT NULL,
	"state" json NOT NULL,
	CONSTRAINT "exports_source_id_id_pk" PRIMARY KEY("source_id","id")
);
--> statement-breakpoint
CREATE TABLE "tidemark_store"."sources" (
	"id" uuid PRIMARY KEY NOT NULL,
	"name" text NOT NULL,
	"created_at" timestamp with time zone DEFAULT now() NOT NULL,
	"definition" json NOT NULL,
	"sealed_urls" text NOT NULL,
	"table_choices" json DEFAULT '{}'::json NOT NULL,
	"choice_revision" integer DEFAULT 0 NOT NULL,
	"announcement" json NOT NULL,
	"slot" text NOT NULL,
	"upstream_identity" json,
	"destination_key" text NOT NULL,
	"intent" text DEFAULT 'run' NOT NULL,
	"generation" integer DEFAULT 1 NOT NULL,
	"launch_revision" integer DEFAULT 1 NOT NULL,
	"sync_requested" bigint DEFAULT 1 NOT NULL,
	"status" text DEFAULT 'starting' NOT NULL,
	"cutover_stage" text,
	"error" json,
	"warnings" json DEFAULT '[]'::json NOT NULL,
	"progress" json,
	"sync_completed" bigint DEFAULT 0 NOT NULL,
	"offset_regressions" bigint DEFAULT 0 NOT NULL,
	"exports_stamp" uuid,
	"export_samples_from" bigint DEFAULT 0 NOT NULL,
	"reported_at" timestamp with time zone,
	"worker_status" text DEFAULT 'stopped' NOT NULL,
	"worker_seen_at" timestamp with time zone DEFAULT now() NOT NULL,
	"worker_run" integer DEFAULT 0 NOT NULL,
	"worker_pid" integer,
	"worker_host" text,
	"worker_rss_bytes" bigint,
	"worker_restarts" integer DEFAULT 0 NOT NULL,
	CONSTRAINT "sources_name_unique" UNIQUE("name"),
	CONSTRAINT "sources_slot_unique" UNIQUE("slot")
);
--> statement-breakpoint
ALTER TABLE "tidemark_store"."cutovers" ADD CONSTRAINT "cutovers_source_id_sources_id_fk" FOREIGN KEY ("source_id") REFERENCES "tidemark_store"."sources"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "tidemark_store"."verifications" ADD CONSTRAINT "verifications_source_id_sources_id_fk" FOREIGN KEY ("source_id") REFERENCES "tidemark_store"."sources"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "tidemark_store"."events" ADD CONSTRAINT "events_source_id_sources_id_fk" FOREIGN KEY ("source_id") REFERENCES "tidemark_store"."sources"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "tidemark_store"."jobs" ADD CONSTRAINT "jobs_source_id_sources_id_fk" FOREIGN KEY ("source_id") REFERENCES "tidemark_store"."sources"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "tidemark_store"."samples" ADD CONSTRAINT "samples_source_id_sources_id_fk" FOREIGN KEY ("source_id") REFERENCES "tidemark_store"."sources"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "tidemark_store"."exports" ADD CONSTRAINT "exports_source_id_sources_id_fk" FOREIGN KEY ("source_id") REFERENCES "tidemark_store"."sources"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
CREATE INDEX "events_by_source" ON "tidemark_store"."events" USING btree ("source_id","id");--> statement-breakpoint
CREATE INDEX "jobs_by_source" ON "tidemark_store"."jobs" USING btree ("source_id","created_at");