ALTER TABLE "tidemark_store"."webhooks" ADD COLUMN "format" text DEFAULT 'slack' NOT NULL;--> statement-breakpoint
ALTER TABLE "tidemark_store"."webhooks" ADD COLUMN "sealed_routing_key" text;