-- Multiranges, also of a user's range, and infinite numerics go through snapshot and stream.
-- @min-version 14
-- @before
CREATE SCHEMA kinds;
CREATE TYPE kinds.span AS RANGE (subtype = float8, multirange_type_name = kinds.spans);
CREATE TABLE sample (id int PRIMARY KEY, rs kinds.spans, nm nummultirange);
INSERT INTO sample VALUES (1, '{[1,2),[3,)}', '{[1.0,2.00],(5,6)}'), (2, '{}', '{(,)}'), (3, NULL, NULL);
CREATE TABLE amount (id int PRIMARY KEY, n numeric);
INSERT INTO amount VALUES (1, 'Infinity'), (2, '-Infinity');
-- @after
INSERT INTO sample SELECT id + 10, rs, nm FROM sample;
INSERT INTO amount SELECT id + 10, n FROM amount;
UPDATE sample SET rs = '{(,0)}' WHERE id = 3;
UPDATE amount SET n = -n WHERE id < 10;
