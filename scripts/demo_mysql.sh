#!/usr/bin/env bash
# Streams a small shop from a throwaway MariaDB, kills Tidemark half-way, and audits the result.
set -euo pipefail
tidemark=$(realpath "$(dirname "$0")/../build/release/tidemark")
work=$(mktemp -d /tmp/tidemark-demo-XXXXXX)
cd "$work"

clean_up() {
  jobs -p | xargs -r kill -KILL 2>/dev/null || true
  wait 2>/dev/null || true
  rm -rf "$work"
}
trap clean_up EXIT

say() { printf '\n== %s\n' "$*"; }
sql() { mariadb --no-defaults --socket="$work/socket" --user=root --local-infile "$@"; }
events() { cat changes/*.jsonl 2>/dev/null || true; }
has_events() { (($(events | wc -l) >= $1)); }
wait_until() {
  local deadline=$((SECONDS + 60))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { echo "Waited in vain for: $*" >&2 && exit 1; }
    sleep 0.05
  done
}
run=("$tidemark" run --source "mysql://root@localhost/shop?socket=$work/socket" --table products
  --table orders --sink file:changes --state-dir state)

say "Starting a throwaway MariaDB with a shop in it"
# MariaDB deletes the temporary tables in its tmpdir at start, even those of another server.
server=(--no-defaults "--user=$(id -un)" "--datadir=$work/data" "--tmpdir=$work"
  --innodb-log-file-size=16M)
mariadb-install-db "${server[@]}" --auth-root-authentication-method=normal --skip-test-db >/dev/null
/usr/sbin/mariadbd "${server[@]}" --skip-networking "--socket=$work/socket" --log-bin=binlog \
  --binlog-format=ROW --binlog-row-metadata=FULL 2>server.log &
wait_until sql --execute 'CREATE DATABASE shop'
sql shop <<'SQL'
CREATE TABLE products (id int PRIMARY KEY, name text, price decimal(8, 2), stock int);
CREATE TABLE orders (id int PRIMARY KEY, product int, status enum('placed', 'paid'));
INSERT INTO products VALUES (0, 'Tide table', 4.90, 1000), (1, 'Brass compass', 59.00, 1000),
                            (2, 'Oilskin', 120.50, 1000);
-- Three changes an order, and a fourth for every tenth one.
DELIMITER //
CREATE PROCEDURE trade(orders int) FOR n IN 1..orders DO
  START TRANSACTION;
  INSERT INTO orders VALUES (n, n % 3, 'placed');
  UPDATE products SET stock = stock - 1 WHERE id = n % 3;
  COMMIT;
  UPDATE orders SET status = 'paid' WHERE id = n;
  DELETE FROM orders WHERE id = n AND n % 10 = 0;
  DO sleep(0.003);
END FOR//
SQL
orders=1000
expected=$((3 + 3 * orders + orders / 10))

say "tidemark ${run[*]:1}"
"${run[@]}" &
first_run=$!
wait_until has_events 3
sql shop --execute "CALL trade($orders)" &
shop=$!

say "The products are loaded, and orders are arriving"
wait_until has_events 800
events | sed -n '1,6p'

say "Killing Tidemark with SIGKILL while the shop goes on trading"
kill -KILL "$first_run"
wait "$first_run" 2>/dev/null || true
echo "The log holds $(events | wc -l) of the $expected events that there will be."
wait "$shop"

say "Starting it again"
"${run[@]}" --until now

say "Rebuilding the tables from the log, and comparing them with the source"
events >log.jsonl
sql shop --table <<SQL
CREATE TABLE log (line serial, e text);
LOAD DATA LOCAL INFILE 'log.jsonl' INTO TABLE log FIELDS ESCAPED BY '' (e);
CREATE VIEW rebuilt AS SELECT json_compact(json_query(e, '$.new')) AS row_ FROM log
  WHERE json_value(e, '$.op') <> 'delete' AND line IN
    (SELECT max(line) FROM log GROUP BY json_value(e, '$.table'), json_value(e, '$.key.id'));
CREATE VIEW source AS
  SELECT json_compact(json_object('id', id, 'product', product, 'status', status)) FROM orders UNION ALL
  SELECT json_compact(json_object('id', id, 'name', name, 'price', concat(price), 'stock', stock)) FROM products;
CREATE VIEW audit AS SELECT count(*) AS events, $expected - count(DISTINCT e) AS lost,
  count(*) - count(DISTINCT e) AS repeated,
  (SELECT count(*) FROM (SELECT 1 FROM (SELECT * FROM rebuilt UNION ALL SELECT * FROM source) AS both_
                         GROUP BY row_ HAVING count(*) <> 2) AS odd) AS rows_that_differ FROM log;
SELECT * FROM audit;
SQL
if [[ $(sql shop -N --execute 'SELECT (lost, repeated, rows_that_differ) = (0, 0, 0) FROM audit') != 1 ]]; then
  echo "The log does not match the source." >&2
  exit 1
fi
echo "Nothing was lost and nothing was repeated."
