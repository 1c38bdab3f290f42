-- A key that is stored out of line finds its row in an update that leaves it unchanged.
-- @min-version 13
-- @before
CREATE TABLE page (address text PRIMARY KEY, visits int);
ALTER TABLE page ALTER address SET STORAGE EXTERNAL;
INSERT INTO page SELECT g || (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 70) n), 0 FROM generate_series(1, 3) g;
-- @after
UPDATE page SET visits = 1 WHERE address LIKE '1%';
DELETE FROM page WHERE address LIKE '2%';
