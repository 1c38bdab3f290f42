-- Columns have another table's row type or name other tables, and an index uses a function with unqualified names.
-- @before
CREATE TABLE address (street text, town text);
INSERT INTO address VALUES ('a', 'b');
CREATE TABLE person (id int PRIMARY KEY, home address, earlier address[]);
INSERT INTO person SELECT g, address, ARRAY[address] FROM address, generate_series(1, 2000) g;
CREATE TABLE audit (id int PRIMARY KEY, subject regclass);
INSERT INTO audit SELECT g, 'person' FROM generate_series(1, 9000) g;
ANALYZE;
CREATE FUNCTION inner_slug(text) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT lower($1)';
CREATE FUNCTION slug(text) RETURNS text IMMUTABLE LANGUAGE sql SET search_path = public AS 'SELECT inner_slug($1)';
CREATE TABLE page (id int PRIMARY KEY, title text, size int GENERATED ALWAYS AS (length(title)) STORED);
CREATE UNIQUE INDEX ON page (slug(title));
ALTER FUNCTION slug RESET search_path;
INSERT INTO page VALUES (1, 'One');
-- @after
UPDATE person SET home.town = 'moved' WHERE id = 1;
UPDATE audit SET subject = 'address' WHERE id < 3;
UPDATE audit SET subject = 0 WHERE id = 3;
INSERT INTO page VALUES (2, 'Two');
