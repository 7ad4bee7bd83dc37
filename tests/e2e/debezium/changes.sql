-- What both sides of the differential test stream. A blank line ends a transaction.
CALL fill(100);

DELETE FROM numbers WHERE id = 1;
UPDATE times SET i = '1 second' WHERE id = 1;

INSERT INTO defaults DEFAULT VALUES;
INSERT INTO defaults (b, n, d, t, e, tz, bits) VALUES (NULL, NULL, NULL, NULL, NULL, NULL, NULL);
DELETE FROM defaults WHERE id = 1;

DELETE FROM required;

INSERT INTO by_default VALUES ('z', 3, 'new');
UPDATE by_default SET v = 'changed' WHERE a = 1;
UPDATE by_default SET a = 20 WHERE a = 2;
DELETE FROM by_default WHERE a = 3;

UPDATE by_full SET v = NULL WHERE id = 1;
UPDATE by_full SET id = 20 WHERE id = 2;
DELETE FROM by_full WHERE id = 1;

UPDATE by_index SET v = 'changed';
UPDATE by_index SET code = 'b';
UPDATE by_index SET id = 2;
DELETE FROM by_index;

UPDATE by_unique SET v = 'changed';
UPDATE by_unique SET code = 'b';
DELETE FROM by_unique;

INSERT INTO keyless VALUES (2, NULL);
UPDATE keyless SET v = 'changed' WHERE n = 1;
DELETE FROM keyless WHERE n = 2;

INSERT INTO by_nothing VALUES (2, 'new');

UPDATE toasted SET n = 1;

UPDATE toasted SET id = 2;

ALTER TABLE toasted REPLICA IDENTITY FULL;

UPDATE toasted SET n = 2;

ALTER TABLE by_full ADD added int DEFAULT 7, ADD more text NOT NULL DEFAULT '';

INSERT INTO by_full VALUES (30, 'wider', 's', NULL, 'm');

UPDATE "Odd Schema"."9 lives é" SET "The Key" = 'k😀';

TRUNCATE by_default, keyless;

SELECT pg_logical_emit_message(true, 'audit', '\x00ff'::bytea);
INSERT INTO by_default VALUES ('after', 1, 'truncate');

INSERT INTO outbox VALUES (md5('1')::uuid, 'Order', '2', 'Paid', '{"total": 19.90, "note": "é😀"}'),
                          (md5('2')::uuid, 'customer', '7', 'Left', NULL);
UPDATE outbox SET type = 'Ignored';
DELETE FROM outbox;

SELECT pg_logical_emit_message(false, 'lone', 'outside');

INSERT INTO zend VALUES (1);
