-- The identity's index tells apart values that the column's own collation takes for equal.
-- @min-version 18
-- @before
CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE tag (k text COLLATE loose NOT NULL, v int);
CREATE UNIQUE INDEX tag_exact ON tag (k COLLATE "C");
ALTER TABLE tag REPLICA IDENTITY USING INDEX tag_exact;
INSERT INTO tag VALUES ('a', 1), ('A', 2), ('b', 3), ('B', 4);
-- @after
DELETE FROM tag WHERE v = 1;
UPDATE tag SET v = 30 WHERE v = 3;
