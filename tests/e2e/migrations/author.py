"""Writes random schemas, migrations and changes. It reads the catalog to see what there is, and the
server refuses what makes no sense, so a statement may fail."""

from itertools import count
from typing import NamedTuple

# SQL for a value of each type, from the whole number `{n}`.
LABEL = "(enum_range(NULL::mood))[1 + {n} % cardinality(enum_range(NULL::mood))]"
# The composite type's fields take their names from these, so one expression fits it at any time.
FIELDS = ["f0", "f1", "f2", "f3", "f4"]
SPOT = "jsonb_populate_record(NULL::spot, jsonb_build_object({}))".format(
    ", ".join(f"'{field}', {{n}} + {place}" for place, field in enumerate(FIELDS))
)
VALUES = {
    "integer": "{n}",
    "bigint": "{n}",
    "text": "'0' || {n}",
    "character varying(8)": "'v' || {n}",
    "character varying(40)": "repeat('w', 12) || {n}",
    "character(4)": "({n})::text",
    "numeric(8,2)": "{n} / 8.0",
    "numeric(12,4)": "{n} / 16.0",
    "boolean": "{n} % 2 = 0",
    "jsonb": "jsonb_build_object('n', {n})",
    "mood": LABEL,
    "mood[]": f"ARRAY[{LABEL}]",
    "spot": SPOT,
    "spot[]": f"ARRAY[{SPOT}]",
}
LARGE = "repeat(md5(({n})::text), 80)"
KEYS = {"id": "id", "composite": "id, tag", "text": "tag", "none": None}
# Each partition takes one of these ranges of ids.
SLOTS = 6
WIDTH = 50

COLUMNS = """
    SELECT attname, format_type(atttypid, atttypmod), attgenerated <> '', attstorage = 'e',
           attnotnull, coalesce(attnum = ANY (indkey), false)
      FROM pg_attribute LEFT JOIN pg_index ON indrelid = attrelid AND indisprimary
     WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""


class Column(NamedTuple):
    name: str
    type: str
    is_generated: bool
    is_large: bool
    not_null: bool
    in_key: bool

    def value(self, n):
        form = LARGE if self.is_large and self.type == "text" else VALUES[self.type]
        return f"({form.format(n=f'({n})')})::{self.type}"


class Author:
    """Tables that have a key are named k…, so that a cache and an index can get those alone."""

    def __init__(self, connection, random):
        self.sql = connection
        self.random = random
        self.numbers = count(1)

    def fresh(self, stem):
        return f"{stem}{next(self.numbers)}"

    def _names(self, query, *parameters):
        return [row[0] for row in self.sql.execute(query, parameters or None)]

    def tables(self, kinds="rp"):
        return self._names(
            """SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace
                  AND strpos(%s, relkind::text) > 0 AND NOT relispartition ORDER BY 1""",
            kinds,
        )

    def columns(self, table):
        return [Column(*row) for row in self.sql.execute(COLUMNS, [table])]

    def partitions(self, table):
        return self._names(
            "SELECT relid::text FROM pg_partition_tree(%s) WHERE level > 0 ORDER BY 1", table
        )

    def _plain(self, table):
        """A column outside the key, and not the first, which is what a table is partitioned by."""
        others = [c for c in self.columns(table)[1:] if not c.in_key and not c.is_generated]
        return self.random.choice(others or self.columns(table))

    def _some_rows(self, table):
        return f"hashtext({table}::text || '{self.random.random()}') % 3 = 0"

    def _identity(self, table, like):
        has_key = like.startswith("k") or any(c.in_key for c in self.columns(like))
        return "" if has_key else f"ALTER TABLE {table} REPLICA IDENTITY FULL;"

    # Changes

    def insert(self, table, slot=None, like=None):
        columns = [c for c in self.columns(like or table) if not c.is_generated]
        slot = self.random.randrange(SLOTS) if slot is None else slot
        first = slot * WIDTH + self.random.randrange(WIDTH - 5)
        shift = self.random.randrange(300)
        values = [columns[0].value("g")] + [
            c.value(f"g + {shift}")
            if c.not_null or self.random.random() < 0.8
            else f"NULL::{c.type}"
            for c in columns[1:]
        ]
        return f"""INSERT INTO {table} ({", ".join(c.name for c in columns)})
            SELECT {", ".join(values)}
            FROM generate_series({first}, {first + 4}) g ON CONFLICT DO NOTHING"""

    def update(self, table, column=None):
        column = column or self._plain(table)
        n = f"abs(hashtext({table}::text || '{self.random.random()}') % 900)"
        return (
            f"UPDATE {table} SET {column.name} = {column.value(n)} WHERE {self._some_rows(table)}"
        )

    def move(self, table):
        first = self.columns(table)[0]
        moved = first.value(f"{first.name}::text::int # {self.random.choice([1, 64])}")
        return f"UPDATE {table} SET {first.name} = {moved} WHERE {self._some_rows(table)}"

    def delete(self, table):
        return f"DELETE FROM {table} WHERE {self._some_rows(table)}"

    def change(self, table):
        kinds = [self.insert] * 4 + [self.update] * 3 + [self.move, self.delete]
        return self.random.choice(kinds)(table)

    # Schemas

    def create_table(self, _table=None, key=None):
        key = KEYS[key or self.random.choice(list(KEYS))]
        name = self.fresh("k" if key else "heap")
        is_partitioned = key != "tag" and self.random.random() < 0.5
        extra = [f"{self.fresh('c')} {t}" for t in self.random.sample(list(VALUES), 3)]
        if self.random.random() < 0.3:
            extra.append(
                f"{self.fresh('twice')} int GENERATED ALWAYS AS (id * 2) STORED" if key else "z int"
            )
        if key:
            extra.append(f"PRIMARY KEY ({key})")
        script = f"""CREATE TABLE {name} (id int NOT NULL, tag text NOT NULL, body text,
            {", ".join(extra)})
            {"PARTITION BY RANGE (id)" if is_partitioned else ""};
            ALTER TABLE {name} ALTER body SET STORAGE EXTERNAL;"""
        if not key:
            script += f"ALTER TABLE {name} REPLICA IDENTITY FULL;"
        for slot in self.random.sample(range(SLOTS), 3) if is_partitioned else []:
            script += self._partition(name, slot, "id", bool(key))[1]
        return [script]

    def _partition(self, parent, slot, by, has_key, attached=True):
        name = self.fresh("part")
        is_split = self.random.random() < 0.3
        script = f"CREATE TABLE {name} " + (
            f"PARTITION OF {parent} {self._bound(slot)}"
            if attached
            else f"(LIKE {parent} INCLUDING ALL)"
        )
        script += f" PARTITION BY HASH ({by});" if is_split else ";"
        family = [name]
        for remainder in range(2 if is_split else 0):
            family.append(f"{name}_{remainder}")
            script += f"CREATE TABLE {family[-1]} PARTITION OF {name} FOR VALUES "
            script += f"WITH (MODULUS 2, REMAINDER {remainder});"
        for table in [] if has_key else family:
            script += f"ALTER TABLE {table} REPLICA IDENTITY FULL;"
        return name, script

    @staticmethod
    def _bound(slot):
        return f"FOR VALUES FROM ({slot * WIDTH}) TO ({(slot + 1) * WIDTH})"

    # Migrations. Each gives statements, or functions that give one once those before have run.

    def add_column(self, table, name=None):
        kind = self.random.choice(list(VALUES))
        value = Column("", kind, *[False] * 4).value
        default = self.random.choice(
            ["", "", f"DEFAULT {value(7)}", f"DEFAULT {value('(random() * 99)::int')}"]
        )
        return [f"ALTER TABLE {table} ADD {name or self.fresh('c')} {kind} {default}"]

    def drop_column(self, table):
        column = self._plain(table)
        return [] if column.in_key else [f"ALTER TABLE {table} DROP {column.name}"]

    def replace_column(self, table):
        column = self._plain(table)
        drop = [f"ALTER TABLE {table} DROP {column.name}", lambda: self.change(table)]
        return [] if column.in_key else drop + self.add_column(table, column.name)

    def add_use_and_replace_column(self, table):
        column = Column(self.fresh("c"), "integer", *[False] * 4)
        add = f"ALTER TABLE {table} ADD {column.name} int"
        return [add, self.update(table, column), f"ALTER TABLE {table} DROP {column.name}", add]

    def rename_column(self, table):
        return [
            f"ALTER TABLE {table} RENAME {self.random.choice(self.columns(table)).name} TO "
            f"{self.fresh('c')}"
        ]

    def rename_column_and_back(self, table):
        column = self._plain(table)
        return [
            f"ALTER TABLE {table} RENAME {column.name} TO passing",
            self.update(table, column._replace(name="passing")),
            f"ALTER TABLE {table} RENAME passing TO {column.name}",
        ]

    def swap_columns(self, table):
        a, b = self._plain(table).name, self._plain(table).name
        return [
            "".join(
                f"ALTER TABLE {table} RENAME {x} TO {y};"
                for x, y in [(a, "passing"), (b, a), ("passing", b)]
            )
        ]

    def retype(self, table):
        column = self._plain(table)
        to = column._replace(type=self.random.choice(["text", *VALUES]), is_large=False)
        using = self.random.choice(
            [f"{column.name}::text::{to.type}", to.value(f"length({column.name}::text)")]
        )
        return [
            f"ALTER TABLE {table} ALTER {column.name} DROP DEFAULT, "
            f"ALTER {column.name} TYPE {to.type} USING {using}"
        ]

    def widen(self, table):
        wider = {
            "integer": "bigint",
            "character varying(8)": "varchar(40)",
            "character varying(40)": "text",
            "numeric(8,2)": "numeric(12,4)",
            "character(4)": "text",
        }
        column = self.random.choice([c for c in self.columns(table) if c.type in wider] or [None])
        return (
            [f"ALTER TABLE {table} ALTER {column.name} TYPE {wider[column.type]}"] if column else []
        )

    def retype_key(self, table):
        name = self.columns(table)[0].name
        to = self.random.choice(
            [f"text USING '0' || {name}", f"bigint USING {name}::text::int + 3"]
        )
        return [f"ALTER TABLE {table} ALTER {name} TYPE {to}"]

    def change_key(self, table):
        key = self._names(
            "SELECT conname FROM pg_constraint WHERE conrelid = %s::regclass AND contype = 'p'",
            table,
        )
        usable = [
            c.name
            for c in self.columns(table)
            if c.not_null and not c.is_large and c.type in ("text", "integer", "bigint")
        ]
        if not usable:
            return []
        chosen = ", ".join(self.random.sample(usable, self.random.randint(1, min(2, len(usable)))))
        return [
            f"ALTER TABLE {table} {f'DROP CONSTRAINT {key[0]},' if key else ''} "
            f"ADD PRIMARY KEY ({chosen})"
        ]

    def constrain(self, table):
        column = self._plain(table)
        first = self.columns(table)[0].name
        return [
            self.random.choice(
                [
                    f"ALTER TABLE {table} "
                    f"ALTER {column.name} {'DROP' if column.not_null else 'SET'} NOT NULL",
                    f"ALTER TABLE {table} ALTER {column.name} SET DEFAULT {column.value(5)}",
                    f"CREATE INDEX {self.fresh('extra')} ON {table} ({first})",
                    f"CREATE UNIQUE INDEX {self.fresh('extra')} "
                    f"ON {table} ({self.columns(table)[1].name})",
                ]
            )
        ]

    def drop_index(self, _table):
        found = self._names("SELECT relname FROM pg_class WHERE relname LIKE 'extra%' ORDER BY 1")
        return [f"DROP INDEX {self.random.choice(found)}"] if found else []

    def drop_expression(self, table):
        return [
            f"ALTER TABLE {table} ALTER {c.name} DROP EXPRESSION"
            for c in self.columns(table)
            if c.is_generated
        ]

    def add_label(self, _table):
        return [f"ALTER TYPE mood ADD VALUE '{self.fresh('m')}'"]

    def rename_label(self, _table):
        label = self.random.choice(self._names("SELECT unnest(enum_range(NULL::mood))::text"))
        return [f"ALTER TYPE mood RENAME VALUE '{label}' TO '{self.fresh('m')}'"]

    def _fields(self):
        """The composite type's, and a name that is free. That is None if all are taken."""
        used = [column.name for column in self.columns("spot")]
        return used, self.random.choice([name for name in FIELDS if name not in used] or [None])

    def add_field(self, _table):
        _, free = self._fields()
        kind = self.random.choice(["int", "text", "numeric(8,2)"])
        return [f"ALTER TYPE spot ADD ATTRIBUTE {free} {kind}"] if free else []

    def drop_field(self, _table):
        used, _ = self._fields()
        drop = f"ALTER TYPE spot DROP ATTRIBUTE {self.random.choice(used)}"
        return [drop] if len(used) > 1 else []

    def rename_field(self, _table):
        used, free = self._fields()
        rename = f"ALTER TYPE spot RENAME ATTRIBUTE {self.random.choice(used)} TO {free}"
        return [rename] if free else []

    def rename_table(self, table):
        return [f"ALTER TABLE {table} RENAME TO {self.fresh(table.rstrip('0123456789_'))}"]

    def swap_tables(self, table):
        other = self.random.choice([t for t in self.tables() if t[0] == table[0]])
        steps = [(table, "passing"), (other, table), ("passing", other)]
        return ["".join(f"ALTER TABLE {x} RENAME TO {y};" for x, y in steps)]

    def copy_and_swap(self, table):
        copy = self.fresh(table[0] + "shadow")
        names = ", ".join(c.name for c in self.columns(table) if not c.is_generated)
        return [
            f"CREATE TABLE {copy} (LIKE {table} INCLUDING ALL); {self._identity(copy, table)}",
            f"INSERT INTO {copy} ({names}) SELECT {names} FROM {table} "
            f"WHERE NOT {self._some_rows(table)}",
            *self.add_column(copy),
            f"DROP TABLE {table}; ALTER TABLE {copy} RENAME TO {table}",
        ]

    def drop_table(self, table):
        has_others = any(t != table and t.startswith("k") for t in self.tables())
        return [f"DROP TABLE {table}"] if has_others else []

    def truncate(self, table):
        return [f"TRUNCATE {table}"]

    def vacuum(self, table):
        return [f"VACUUM FULL {table}"]

    def _new_partition(self, table, attached):
        slot = self.random.randrange(SLOTS)
        columns = self.columns(table)
        has_key = any(c.in_key for c in columns)
        return slot, *self._partition(table, slot, columns[0].name, has_key, attached)

    def add_partition(self, table):
        slot, name, script = self._new_partition(table, True)
        ending = self.random.choice(
            [
                [],
                [],
                [f"DROP TABLE {name}"],
                [f"TRUNCATE {name}"],
                [f"ALTER TABLE {table} DETACH PARTITION {name}"],
            ]
        )
        return [script, self.insert(table, slot), *ending]

    def attach_partition(self, table):
        slot, name, script = self._new_partition(table, False)
        attach = f"ALTER TABLE {table} ATTACH PARTITION {name} {self._bound(slot)}"
        return [script, self.insert(name, slot, table), attach, self.insert(table, slot)]

    def lose_partition(self, table):
        name = self.random.choice(self.partitions(table) or ["none"])
        detach = f"ALTER TABLE {table} DETACH PARTITION {name}"
        return self.random.choice(
            [
                [f"DROP TABLE {name}"],
                [f"TRUNCATE {name}", lambda: self.insert(table)],
                [detach, self.delete(name)],
            ]
        )

    def migration(self):
        """Its table, and its steps."""
        of_any = [
            self.add_column,
            self.drop_column,
            self.replace_column,
            self.add_use_and_replace_column,
            self.rename_column,
            self.rename_column_and_back,
            self.swap_columns,
            self.retype,
            self.retype,
            self.widen,
            self.retype_key,
            self.change_key,
            self.constrain,
            self.drop_index,
            self.drop_expression,
            self.add_label,
            self.rename_label,
            self.add_field,
            self.drop_field,
            self.rename_field,
            self.rename_table,
            self.swap_tables,
            self.copy_and_swap,
            self.create_table,
            self.drop_table,
            self.truncate,
            self.vacuum,
        ]
        of_partitioned = [self.add_partition, self.attach_partition, self.lose_partition]
        table = self.random.choice(self.tables())
        is_partitioned = table in self.tables("p")
        return table, self.random.choice(of_any + of_partitioned * 4 * is_partitioned)(table)
