"""Says how each copy differs from the source. It reads both by itself, and never asks `verify`."""

import json
from collections import Counter, defaultdict
from decimal import Decimal

TABLES = """SELECT relname, oid FROM pg_class WHERE relnamespace = 'public'::regnamespace
               AND relkind IN ('r', 'p') AND NOT relispartition"""
COLUMNS = """SELECT attname, attnum, attgenerated <> '', coalesce(attnum = ANY (indkey), false)
               FROM pg_attribute LEFT JOIN pg_index ON indrelid = attrelid AND indisprimary
              WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""

COMPOSITES = """SELECT attname, atttypid = to_regtype('spot[]') FROM pg_attribute
                 WHERE attrelid = %s::regclass
                   AND atttypid IN (to_regtype('spot'), to_regtype('spot[]'))"""
FIELDS = """SELECT attname FROM pg_attribute
             WHERE attrelid = to_regclass('spot') AND NOT attisdropped ORDER BY attnum"""


def parse(text):
    return json.loads(text, parse_float=Decimal)


def rows_of(connection, table):
    """With composite values as their text, which is how events have them."""
    texts = ", ".join(
        f"'{name}', {name}::text{'[]' * is_array}"
        for name, is_array in connection.execute(COMPOSITES, [table])
    )
    query = f"SELECT (to_jsonb(t) || jsonb_build_object({texts}))::text FROM {table} t"
    return [parse(row) for (row,) in connection.execute(query)]


def field_differences(source, replica, table):
    """A composite value's text does not show the names of its fields."""
    if not replica.execute(COMPOSITES, [table]).fetchall():
        return []
    expected, found = (side.execute(FIELDS).fetchall() for side in (source, replica))
    return [] if expected == found else [f"fields {found}, not {expected}"]


def spelled(value):
    """An event has a numeric as a string, and to_jsonb as a number."""
    return str(value) if isinstance(value, Decimal) else value


def differences(expected, found, ignored=()):
    def counted(rows):
        return Counter(
            json.dumps(
                {k: spelled(v) for k, v in row.items() if v is not None and k not in ignored},
                sort_keys=True,
            )
            for row in rows
        )

    expected, found = counted(expected), counted(found)
    return [f"missing {row}" for row in expected - found][:2] + [
        f"extra {row}" for row in found - expected
    ][:2]


class Table:
    def __init__(self, connection, name, oid):
        columns = connection.execute(COLUMNS, [oid]).fetchall()
        self.oid = oid
        self.rows = rows_of(connection, name)
        self.key = [name for name, _, _, in_key in columns if in_key]
        self.generated = {name for name, _, is_generated, _ in columns if is_generated}


def read_tables(connection):
    return {
        name: Table(connection, name, oid) for name, oid in connection.execute(TABLES).fetchall()
    }


def replay(events):
    """By table: the rows by their keys' values, or only how many there are. A log is not sent its
    rows again for a column's new name, so those columns cannot be compared."""
    tables = defaultdict(dict)
    counts = Counter()
    for event in events:
        name, op = event["table"], event["op"]
        if op == "truncate":
            tables[name].clear()
            counts[name] = 0
        elif op != "schema" and not event["key"]:
            counts[name] += {"read": 1, "insert": 1, "update": 0, "delete": -1}[op]
        elif op != "schema":
            rows = tables[name]
            before = rows.pop(
                tuple((event["old"] or event["new"]).get(c) for c in event["key"]), {}
            )
            if op != "delete":
                kept = {column: before.get(column) for column in event.get("unchanged", [])}
                rows[tuple(event["key"].values())] = kept | event["new"]
    return tables, counts


def log_differences(name, table, replayed, renamed):
    """Values are compared in the columns whose names have never been given up."""
    rows, counts = replayed
    if not table.key:
        return (
            []
            if counts[name] == len(table.rows)
            else [f"{counts[name]} rows, not {len(table.rows)}"]
        )
    by_key = {tuple(row[column] for column in table.key): row for row in table.rows}

    def with_keys(found):
        return [row | {"(key)": list(key)} for key, row in found.items()]

    return differences(with_keys(by_key), with_keys(rows[name]), renamed | table.generated)
