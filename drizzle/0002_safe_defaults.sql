ALTER TABLE "tidemark_store"."sources" ADD COLUMN "saves_rows" boolean DEFAULT false NOT NULL;--> statement-breakpoint
ALTER TABLE "tidemark_store"."sources" ADD COLUMN "saved_rows" json DEFAULT '[]'::json NOT NULL;--> statement-breakpoint
ALTER TABLE "tidemark_store"."sources" ADD COLUMN "move" json;--> statement-breakpoint
ALTER TABLE "tidemark_store"."sources" ADD COLUMN "bound_rules" json DEFAULT '[]'::json NOT NULL;--> statement-breakpoint
ALTER TABLE "tidemark_store"."cutovers" ADD COLUMN "carried_marks" json;--> statement-breakpoint
-- The documents are extended as text, since JSON operators refuse some strings that they may hold.
UPDATE "tidemark_store"."exports" e SET state = (left(rtrim(state::text), -1) || ',"upstream_oid":null,"keeps_rows":' || (
	SELECT strpos(definition::text, '"existing_rows":"keep"') > 0 OR strpos(table_choices::text, '"existingRows":"keep"') > 0
		OR strpos(definition::text, '"publication":null') = 0 AND strpos(e.state::text, '"append_only":true') > 0
	FROM "tidemark_store"."sources" WHERE id = e.source_id) || '}')::json;--> statement-breakpoint
UPDATE "tidemark_store"."sources" s SET
	definition = (left(rtrim(definition::text), -1) || ',"keyless_tables":"full_identity","default_privileges":"revoke","allow_locale_change":false,"wal_bytes_max":"auto","destination_writes":"allowed","exclude":[],"destination_schemas":{},"table_rules":[],"copy_bytes_per_second_max":null,"snapshot_seconds_max":900}')::json,
	table_tally = (left(rtrim(table_tally::text), -1) || ',"append_only":' || (
		SELECT count(*) FROM "tidemark_store"."exports"
		WHERE source_id = s.id AND strpos(state::text, '"append_only":true') > 0 AND strpos(state::text, '"status":"dropped"') = 0) || '}')::json;--> statement-breakpoint
UPDATE "tidemark_store"."jobs" SET
	request = (left(rtrim(request::text), -1) || ',"accept":[],"reverse":false,"pgbouncer":null,"pause_seconds_max":null}')::json,
	result = replace(replace(result::text, ',"sql":', ',"blocks":false,"sql":'), ',"steps":', ',"reverse_source":null,"pause_estimate":null,"steps":')::json
WHERE kind = 'cutover';
