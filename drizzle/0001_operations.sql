CREATE TABLE "tidemark_store"."browser_sessions" (
	"hash" text PRIMARY KEY NOT NULL,
	"token_hash" text NOT NULL,
	"expires_at" timestamp with time zone NOT NULL
);
--> statement-breakpoint
CREATE TABLE "tidemark_store"."tokens" (
	"hash" text PRIMARY KEY NOT NULL,
	"name" text NOT NULL,
	"role" text NOT NULL,
	"created_at" timestamp with time zone DEFAULT now() NOT NULL,
	"created_by" text,
	"last_used_at" timestamp with time zone,
	CONSTRAINT "tokens_name_unique" UNIQUE("name")
);
--> statement-breakpoint
CREATE INDEX "browser_sessions_by_token" ON "tidemark_store"."browser_sessions" USING btree ("token_hash","expires_at");