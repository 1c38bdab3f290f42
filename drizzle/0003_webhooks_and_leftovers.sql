ALTER TABLE "tidemark_store"."webhooks" ADD COLUMN "format" text DEFAULT 'slack' NOT NULL;--> statement-breakpoint
ALTER TABLE "tidemark_store"."webhooks" ADD COLUMN "sealed_routing_key" text;--> statement-breakpoint
CREATE TABLE "tidemark_store"."leftovers" (
	"id" integer PRIMARY KEY GENERATED ALWAYS AS IDENTITY (sequence name "tidemark_store"."leftovers_id_seq" INCREMENT BY 1 MINVALUE 1 MAXVALUE 2147483647 START WITH 1 CACHE 1),
	"source_name" text NOT NULL,
	"created_at" timestamp with time zone DEFAULT now() NOT NULL,
	"items" json NOT NULL,
	"trace" json,
	"looked_at" timestamp with time zone,
	"sighting" json
);
