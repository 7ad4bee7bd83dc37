#!/usr/bin/env bash
# Streams a small shop from a throwaway PostgreSQL, kills Tidemark half-way, and audits the result.
set -euo pipefail
tidemark=$(realpath "$(dirname "$0")/../build/release/tidemark")
server_bin=$(dirname "$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)")
[[ -x $server_bin/initdb ]] || server_bin=$(pg_config --bindir)

work=$(mktemp -d /tmp/tidemark-demo-XXXXXX)
cd "$work"
as_server=()
if ((EUID == 0)); then
  chown nobody "$work"
  as_server=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
fi

clean_up() {
  jobs -p | xargs -r kill -KILL 2>/dev/null || true
  wait 2>/dev/null || true
  "${as_server[@]}" "$server_bin/pg_ctl" stop -D data -m immediate >/dev/null 2>&1 || true
  rm -rf "$work"
}
trap clean_up EXIT

# The server listens only on a socket in our own directory.
unset "${!PG@}"
export PGHOST=$work PGUSER=postgres PGDATABASE=postgres

say() { printf '\n== %s\n' "$*"; }
sql() { "$server_bin/psql" --no-psqlrc --quiet --set ON_ERROR_STOP=1 "$@"; }
events() { cat changes/*.jsonl 2>/dev/null || true; }
run=("$tidemark" run --name shop --table products --table orders --sink file:changes --state-dir state)

wait_for_events() {
  local deadline=$((SECONDS + 60))
  until (($(events | wc -l) >= $1)); do
    ((SECONDS < deadline)) || { echo "Fewer than $1 events arrived" >&2 && exit 1; }
    sleep 0.05
  done
}

say "Starting a throwaway PostgreSQL with a shop in it"
"${as_server[@]}" "$server_bin/initdb" -D data -U postgres -A trust -E UTF8 --locale=C -N >/dev/null
"${as_server[@]}" "$server_bin/pg_ctl" start -D data -l data/log \
  -o "--wal_level=logical --listen_addresses='' -k $work" >/dev/null
sql <<'SQL'
CREATE TABLE products (id int PRIMARY KEY, name text, price numeric(8, 2), stock int);
CREATE TABLE orders (id int PRIMARY KEY, product int, status text);
INSERT INTO products VALUES (0, 'Tide table', 4.90, 1000), (1, 'Brass compass', 59.00, 1000),
                            (2, 'Oilskin', 120.50, 1000);
-- Three changes an order, and a fourth for every tenth one.
CREATE PROCEDURE trade(orders int) AS $$ BEGIN
  FOR n IN 1..orders LOOP
    INSERT INTO orders VALUES (n, n % 3, 'placed');
    UPDATE products SET stock = stock - 1 WHERE id = n % 3;
    COMMIT;
    UPDATE orders SET status = 'paid' WHERE id = n;
    DELETE FROM orders WHERE id = n AND n % 10 = 0;
    COMMIT;
    PERFORM pg_sleep(0.003);
  END LOOP;
END $$ LANGUAGE plpgsql;
SQL
orders=1000
expected=$((3 + 3 * orders + orders / 10))

say "tidemark ${run[*]:1}"
"${run[@]}" &
first_run=$!
wait_for_events 3
sql -c "CALL trade($orders)" &
shop=$!

say "The products are loaded, and orders are arriving"
wait_for_events 800
events | sed -n '1,6p'

say "Killing Tidemark with SIGKILL while the shop goes on trading"
kill -KILL "$first_run"
wait "$first_run" 2>/dev/null || true
echo "The log holds $(events | wc -l) of the $expected events that there will be."
wait "$shop"

say "Starting it again"
"${run[@]}" --until now

say "Rebuilding the tables from the log, and comparing them with the source"
sql -c 'CREATE TABLE log (line serial, e jsonb)'
events | sql -c "COPY log (e) FROM STDIN (FORMAT csv, QUOTE E'\1', DELIMITER E'\2')"
sql <<SQL
CREATE VIEW rebuilt AS SELECT name, row FROM (
  SELECT DISTINCT ON (1, e->'key') e->>'table' AS name, e->'new' AS row FROM log
  ORDER BY 1, e->'key', line DESC) AS latest WHERE row <> 'null';
CREATE VIEW source AS SELECT 'orders', to_jsonb(o) FROM orders o UNION ALL
  SELECT 'products', to_jsonb(p) || jsonb_build_object('price', price::text) FROM products p;
CREATE VIEW audit AS SELECT count(*) AS events, $expected - count(DISTINCT e) AS lost,
  count(*) - count(DISTINCT e) AS repeated,
  (SELECT count(*) FROM ((TABLE source EXCEPT TABLE rebuilt) UNION ALL
                         (TABLE rebuilt EXCEPT TABLE source)) AS d) AS rows_that_differ FROM log;
TABLE audit;
SQL
if [[ $(sql -At -c 'SELECT (lost, repeated, rows_that_differ) = (0, 0, 0) FROM audit') != t ]]; then
  echo "The log does not match the source." >&2
  exit 1
fi
echo "Nothing was lost and nothing was repeated."
