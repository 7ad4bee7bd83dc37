-- The tables of the differential test, with the rows that are there before either side starts.
CREATE EXTENSION citext;
CREATE EXTENSION hstore;
CREATE EXTENSION ltree;
CREATE EXTENSION isn;
CREATE TYPE mood AS ENUM ('sad', 'ok', 'so, so');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN price AS numeric(8, 2);
CREATE DOMAIN label AS varchar(20);
CREATE DOMAIN tally AS int;

CREATE TABLE numbers (id int PRIMARY KEY, b bool, i2 smallint, i4 int, i8 bigint, o oid, f4 real,
  f8 float8, fixed numeric(30, 4), whole numeric(5), free numeric, m money, p price, c tally,
  b1 bit, b9 bit(9), v1 varbit(1), v varbit);
CREATE TABLE texts (id int PRIMARY KEY, t text, vc varchar(9), ch char(4), c1 "char", n name,
  ci citext, l label, bin bytea, u uuid, j json, jb jsonb, x xml, lt ltree, tv tsvector, e mood,
  ip inet, net cidr, mac macaddr, mac8 macaddr8, book isbn, h hstore, pt point);
CREATE TABLE times (id int PRIMARY KEY, d date, t time, t0 time(0), t3 time(3), t4 time(4),
  ts timestamp, ts0 timestamp(0), ts3 timestamp(3), tz timestamptz, tz0 timestamptz(0),
  tz2 timestamptz(2), tt timetz, i interval);
CREATE TABLE ranges (id int PRIMARY KEY, a int4range, b int8range, c numrange, d daterange,
  e tsrange, f tstzrange);
CREATE TABLE arrays (id int PRIMARY KEY, i2 smallint[], i4 int[], i8 bigint[], o oid[], b bool[],
  f4 real[], f8 float8[], fixed numeric(6, 2)[], free numeric[], t text[], vc varchar(5)[],
  ch char(2)[], bin bytea[], u uuid[], j json[], jb jsonb[], d date[], tm time[], ts timestamp[],
  ts3 timestamp(3)[], tz timestamptz[], tt timetz[], ip inet[], r int4range[], e mood[], ci citext[],
  lt ltree[]);
CREATE TABLE strangers (id int PRIMARY KEY, bx box, p pair, l pg_lsn, q tsquery, r int4multirange,
  ia interval[], ma money[], last int);

CREATE PROCEDURE fill(base int) LANGUAGE sql AS $$
  INSERT INTO numbers VALUES
    (base + 1, true, 32767, 2147483647, 9223372036854775807, 4294967295, 1.5, 0.1, 123.45, 99999,
     1.2300, 1234.56, 19.9, 7, '1', '100000101', '1', '101'),
    (base + 2, false, -32768, -2147483648, -9223372036854775808, 0, -1e-10, 1e21,
     -99999999999999999999999999.9999, -128, 1200, -0.01, -1.28, 0, '0', '000000000', '0', ''),
    (base + 3, NULL, 0, 0, 0, 1, 'NaN', '-Infinity', 0, 128, 0.000, 0, 0, 1, NULL, '000000001',
     NULL, '0000000011111111000'),
    (base + 4, NULL, 1, 1, 1, 1, 1e7, 12345678.9, -0.0001, 0, -1e-20, 92233720368547.58, 1, 1,
     NULL, NULL, NULL, NULL),
    (base + 5, NULL, 1, 1, 1, 1, '-0', 0.001, 3.2768, 1, 1e40, -1000000, 1, 1, NULL, NULL, NULL, NULL),
    (base + 6, NULL, 1, 1, 1, 1, 9999999, 0.0001234, 1, 1, -32768, 1, 1, 1, NULL, NULL, NULL, NULL),
    (base + 7, NULL, 1, 1, 1, 1, 3.4028235e38, 1.7976931348623157e308, 1, 1, 1, 1, 1, 1, NULL, NULL,
     NULL, NULL);
  INSERT INTO texts VALUES
    (base + 1, E'q" b\\ / \b\t\n\f\r \x01\x1f\x7f é € 😀', 'v', 'ab', 'c', 'a name', 'MiXed', 'l',
     '\x00fffe3e3f', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', E'{"a" : [1,\n 2]}',
     '{"k": 9007199254740993, "é": null}', '<a b="c"/>', 'top.science', 'a fat cat', 'so, so',
     '10.0.0.1/8', '10.0.0.0/8', '08:00:2b:01:02:03', '08:00:2b:01:02:03:04:05', '1-56619-909-3',
     'zebra=>1, apple=>"two \"2\"", kiwi=>NULL, b=>"😀", "é"=>x', '(1.5,-2)'),
    (base + 2, '', '', '', 'x', '', '', '', '', NULL, '1', '"s"', '', '', '', 'sad', '::1', NULL, NULL,
     NULL, NULL, '', '(1e30,0)'),
    (base + 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
     NULL, NULL, NULL, NULL, NULL, NULL,
     (SELECT hstore(array_agg('key' || g), array_agg(g::text)) FROM generate_series(1, 30) g), NULL);
  INSERT INTO times VALUES
    (base + 1, '2024-02-29', '03:04:05.123456', '03:04:05', '03:04:05.12', '03:04:05.1234',
     '2024-01-02 03:04:05.123456', '2024-01-02 03:04:05', '2024-01-02 03:04:05.12',
     '2024-01-02 03:04:05.12+02', '2024-01-02 03:04:05Z', '2024-01-02 03:04:05.1Z',
     '13:51:30.123+02', '1 year 2 months 3 days 04:05:06.78'),
    (base + 2, '1969-12-31', '00:00', '00:00', '23:59:59.999', '00:00', '1969-12-31 23:59:59.999999',
     '1900-01-01', '1969-12-31 23:59:59.999', '1969-12-31 23:59:59.000001Z', '1900-01-01Z',
     '2000-01-01Z', '00:30:00+05:30', '-1 year -2 days -00:00:01.000001'),
    (base + 3, '9999-12-31', NULL, NULL, NULL, NULL, '2262-01-01', NULL, NULL, 'infinity',
     '-infinity', '12345-01-01Z', '23:59:59.999999-11', '0'),
    (base + 4, '1600-03-01', NULL, NULL, NULL, NULL, 'infinity', '-infinity', 'infinity',
     '0044-03-15 12:00Z BC', NULL, NULL, NULL, '100 hours -1 month');
  INSERT INTO ranges VALUES
    (base + 1, '[1,5)', '(,9]', '[1.5,2.5]', '[2024-01-01,2024-02-01)', '[2024-01-01 10:00,)',
     '[2024-01-01 10:00Z,2024-01-02Z]'),
    (base + 2, 'empty', NULL, NULL, NULL, NULL, NULL);
  INSERT INTO arrays VALUES
    (base + 1, '{1,NULL}', '{-1,2}', '{9223372036854775807}', '{7}', '{t,f,NULL}', '{1.5,NaN}',
     '{1e100,NULL}', '{1.5,NULL,-2}', '{1.50,100}', '{"a b","",NULL,"NULL","q\"\\"}', '{v}', '{a}',
     '{"\\x00ff",NULL}', '{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}', ARRAY['{"a" : 1}'::json],
     ARRAY['[1]'::jsonb, NULL], '{2024-01-02,NULL}', '{03:04:05.12}', '{"2024-01-02 03:04:05.123456"}',
     '{"2024-01-02 03:04:05.12"}', '{"2024-01-02 03:04:05.12Z"}', '{13:51:30+02}', '{10.0.0.1}',
     '{"[1,2)"}', '{ok,"so, so"}', '{Ab}', '{a.b,c}');
  INSERT INTO arrays (id, i4, t, e) VALUES (base + 2, '{}', '{}', '{}'), (base + 3, '[5:6]={1,2}', NULL, NULL);
  INSERT INTO strangers VALUES
    (base + 1, '(1,1),(0,0)', (1, 'x y'), '0/16B3E08', 'a & b', '{[1,2)}', '{1 day}', '{1}', 1),
    (base + 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 2);
$$;
CALL fill(0);

CREATE TABLE defaults (id serial PRIMARY KEY, b bool DEFAULT true, n int DEFAULT 5,
  neg bigint DEFAULT -5, sum int DEFAULT 1 + 2, f float8 DEFAULT 1.5, d numeric(6, 2) DEFAULT 1.5,
  free numeric DEFAULT 2, t text DEFAULT 'it''s', vc varchar(5) DEFAULT NULL, fn text DEFAULT md5('x'),
  j jsonb DEFAULT '{"a": 1}', jf jsonb DEFAULT jsonb_build_object(), e mood DEFAULT 'ok',
  u uuid DEFAULT gen_random_uuid(), day date DEFAULT '2024-01-02', today date DEFAULT current_date,
  tm time DEFAULT '03:04', ts timestamp DEFAULT '2024-01-02 03:04:05', now timestamp(3) DEFAULT now(),
  tz timestamptz DEFAULT now(), tz2 timestamptz(2) DEFAULT '2024-01-02 03:04:05+02',
  i interval DEFAULT '1 day', bits bit(3) DEFAULT '101', b1 bit DEFAULT '1', a int[] DEFAULT '{1}',
  bin bytea DEFAULT '\x01', m money DEFAULT 1, c tally DEFAULT 3, ci citext DEFAULT 'x',
  ident bigint GENERATED ALWAYS AS IDENTITY, who text DEFAULT current_user);
INSERT INTO defaults DEFAULT VALUES;

-- A delete sends only the key, so every one of these is filled in.
CREATE TABLE required (id int PRIMARY KEY, b bool NOT NULL, n int NOT NULL DEFAULT 5,
  i8 bigint NOT NULL, f float8 NOT NULL, d numeric(6, 2) NOT NULL, free numeric NOT NULL,
  m money NOT NULL, t text NOT NULL, bin bytea NOT NULL, u uuid NOT NULL, j jsonb NOT NULL,
  e mood NOT NULL, day date NOT NULL, tm time NOT NULL, ts timestamp NOT NULL,
  tz timestamptz NOT NULL, now timestamptz NOT NULL DEFAULT now(), tt timetz NOT NULL,
  i interval NOT NULL, h hstore NOT NULL, pt point NOT NULL, a int[] NOT NULL, bits bit(3) NOT NULL);
INSERT INTO required VALUES (1, true, 1, 1, 1, 1, 1, 1, 't', 'b', gen_random_uuid(), '1', 'ok',
  '2024-01-02', '03:04', '2024-01-02', '2024-01-02Z', DEFAULT, '03:04Z', '1 day', 'a=>b', '(1,2)',
  '{1}', '101');

CREATE TABLE by_default (b text, a int, v text, PRIMARY KEY (a, b));
CREATE TABLE by_full (id int PRIMARY KEY, v text, secret text);
ALTER TABLE by_full REPLICA IDENTITY FULL;
CREATE TABLE by_index (id int PRIMARY KEY, code text NOT NULL, v text);
CREATE UNIQUE INDEX by_index_code ON by_index (code, id);
ALTER TABLE by_index REPLICA IDENTITY USING INDEX by_index_code;
CREATE TABLE by_unique (v text, code text NOT NULL UNIQUE);
ALTER TABLE by_unique REPLICA IDENTITY USING INDEX by_unique_code_key;
CREATE TABLE keyless (n int, v text);
ALTER TABLE keyless REPLICA IDENTITY FULL;
CREATE TABLE by_nothing (id int PRIMARY KEY, v text);
ALTER TABLE by_nothing REPLICA IDENTITY NOTHING;
INSERT INTO by_default VALUES ('x', 1, 'loaded'), ('y', 2, 'loaded');
INSERT INTO by_full VALUES (1, 'loaded', 's'), (2, 'loaded', 's');
INSERT INTO by_index VALUES (1, 'a', 'loaded');
INSERT INTO by_unique VALUES ('loaded', 'a');
INSERT INTO keyless VALUES (1, 'loaded');
INSERT INTO by_nothing VALUES (1, 'loaded');

CREATE TABLE toasted (id int PRIMARY KEY, n int, t text, j jsonb, bin bytea, ta text[], ia int[],
  la bigint[], ba bytea[], ua uuid[], h hstore);
ALTER TABLE toasted ALTER t SET STORAGE EXTERNAL, ALTER j SET STORAGE EXTERNAL,
  ALTER bin SET STORAGE EXTERNAL, ALTER ta SET STORAGE EXTERNAL, ALTER ia SET STORAGE EXTERNAL,
  ALTER la SET STORAGE EXTERNAL, ALTER ba SET STORAGE EXTERNAL, ALTER ua SET STORAGE EXTERNAL,
  ALTER h SET STORAGE EXTERNAL;
INSERT INTO toasted SELECT 1, 0, big, to_jsonb(big), big::bytea, ARRAY[big], array_fill(1, '{600}'),
  array_fill(1, '{600}'), ARRAY[big::bytea], array_fill(md5('')::uuid, '{200}'), hstore('k', big)
  FROM repeat('x', 2400) big;

CREATE SCHEMA "Odd Schema";
CREATE TABLE "Odd Schema"."9 lives é" ("The Key" text PRIMARY KEY, "2nd_col-é" int);
INSERT INTO "Odd Schema"."9 lives é" VALUES ('k "1"', 1);

CREATE TABLE outbox (id uuid PRIMARY KEY, aggregatetype varchar(255) NOT NULL,
  aggregateid varchar(255) NOT NULL, type varchar(255) NOT NULL, payload jsonb);
INSERT INTO outbox VALUES (md5('0')::uuid, 'Order', '1', 'Placed', '{"loaded": true}');

CREATE TABLE zend (id int PRIMARY KEY);
INSERT INTO zend VALUES (0);

CREATE PUBLICATION dbz_publication FOR ALL TABLES;
