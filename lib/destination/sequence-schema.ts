import { SQLSTATE } from "../postgres/sqlstate";
import { SEALED_EPOCH } from "./progress/seal";

/** The part of the `tidemark` schema that keeps sequences. It is SQL, so that a failover can use it with Tidemark down. */
export const SEQUENCE_SCHEMA_SQL = `
  CREATE TABLE tidemark.sequences (
    source_id uuid NOT NULL REFERENCES tidemark.sources ON DELETE CASCADE,
    upstream_oid oid NOT NULL,
    target regclass NOT NULL,
    last_value bigint NOT NULL,
    is_called boolean NOT NULL,
    locked boolean NOT NULL,
    reading jsonb NOT NULL,
    changed_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (source_id, upstream_oid)
  ) WITH (fillfactor = 50);
  CREATE INDEX ON tidemark.sequences (target);

  -- Once released, a source's sequences may be in use: they are not locked again, and never go back.
  CREATE TABLE tidemark.released (source_id uuid PRIMARY KEY REFERENCES tidemark.sources ON DELETE CASCADE);

  -- No rollback undoes setval, so a replaced worker must be stopped before it writes, and not only at its commit.
  CREATE FUNCTION tidemark.begin_sequences(source uuid, worker uuid) RETURNS void LANGUAGE plpgsql AS $$
  BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('tidemark sequences'), hashtext(source::text));
    IF NOT EXISTS (SELECT FROM tidemark.sources WHERE id = source AND epoch = worker) THEN
      RAISE 'another worker has taken this source over' USING ERRCODE = '${SQLSTATE.fenced}';
    END IF;
  END $$;

  CREATE FUNCTION tidemark.place_sequence(source uuid, upstream oid, subject regclass, seen jsonb, may_go_back boolean, to_lock boolean)
  RETURNS void LANGUAGE plpgsql AS $$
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

  CREATE FUNCTION tidemark.unlock_sequence(known tidemark.sequences) RETURNS void LANGUAGE plpgsql AS $$
  BEGIN
    IF known.locked AND EXISTS (SELECT FROM pg_sequence WHERE seqrelid = known.target) THEN
      EXECUTE format('ALTER SEQUENCE %s %s CYCLE RESTART', known.target,
        CASE WHEN known.reading -> 'options' -> 'cycle' = 'false' THEN 'NO' END);
      PERFORM setval(known.target, known.last_value, known.is_called);
    END IF;
    UPDATE tidemark.sequences SET locked = false WHERE (source_id, upstream_oid) = (known.source_id, known.upstream_oid);
  END $$;

  CREATE FUNCTION tidemark.find_source(source text) RETURNS uuid LANGUAGE plpgsql AS $$
  DECLARE
    ids uuid[] := ARRAY(SELECT id FROM tidemark.sources WHERE source IN (name, id::text));
  BEGIN
    IF cardinality(ids) <> 1 THEN
      RAISE '% sources here are named %', cardinality(ids), source USING HINT = 'Give a name or an id from tidemark.sources.';
    END IF;
    RETURN ids[1];
  END $$;

  CREATE FUNCTION tidemark.release_sequences(source text, at_most int DEFAULT NULL) RETURNS int LANGUAGE plpgsql AS $$
  DECLARE
    found_id uuid := tidemark.find_source(source);
    known tidemark.sequences;
    total int := 0;
  BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('tidemark sequences'), hashtext(found_id::text));
    INSERT INTO tidemark.released VALUES (found_id) ON CONFLICT DO NOTHING;
    FOR known IN SELECT * FROM tidemark.sequences WHERE source_id = found_id AND locked LIMIT at_most LOOP
      PERFORM tidemark.unlock_sequence(known);
      total := total + 1;
    END LOOP;
    RETURN total;
  END $$;

  CREATE VIEW tidemark.sequence_columns AS
    SELECT used.* FROM (
      SELECT objid AS sequence_oid, refobjid AS table_oid, refobjsubid AS attnum FROM pg_depend
      WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype IN ('a', 'i')
      UNION SELECT refobjid, adrelid, adnum FROM pg_depend JOIN pg_attrdef e ON e.oid = objid
      WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass) used
    JOIN pg_sequence ON seqrelid = sequence_oid;

  CREATE FUNCTION tidemark.advance_past_columns(subject regclass) RETURNS boolean LANGUAGE plpgsql AS $$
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
  END $$;`;

/** Rows may have arrived after the last poll, or with numbers of their own, so a release first moves past them. */
export const RELEASE_PAST_COLUMNS_SQL = `
  CREATE OR REPLACE FUNCTION tidemark.release_sequences(source text, at_most int DEFAULT NULL) RETURNS int LANGUAGE plpgsql AS $$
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
    ELSIF NOT EXISTS (SELECT FROM tidemark.sources WHERE id = found_id AND epoch = '${SEALED_EPOCH}') THEN
      PERFORM tidemark.advance_past_columns(subject) FROM unnest(batch) subject;
    END IF;
    PERFORM tidemark.unlock_sequence(s) FROM tidemark.sequences s WHERE source_id = found_id AND target::oid = ANY (batch);
    RETURN cardinality(batch);
  END $$`;
