-- Rows of a parent and of its children stay apart, with a keyless child, several parents and writes through the parent.
-- @before
CREATE TABLE animal (id int PRIMARY KEY, name text);
CREATE TABLE pet (owner text);
CREATE TABLE dog (tricks int, PRIMARY KEY (id)) INHERITS (animal, pet);
CREATE TABLE stray () INHERITS (animal);
INSERT INTO animal VALUES (1, 'own'), (2, 'own');
INSERT INTO dog VALUES (1, 'dog', 'x', 0), (2, 'dog', 'y', 0);
INSERT INTO stray VALUES (1, 'stray');
-- @after
UPDATE ONLY animal SET name = 'parent alone' WHERE id = 1;
DELETE FROM ONLY animal WHERE id = 2;
UPDATE pet SET owner = 'through the parent' WHERE false;
UPDATE dog SET tricks = 1;
TRUNCATE ONLY animal;
INSERT INTO animal VALUES (1, 'again');
INSERT INTO stray VALUES (1, 'stray');
