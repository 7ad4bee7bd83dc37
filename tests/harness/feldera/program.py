"""Just enough of Feldera's SQL to read CREATE TABLE statements."""

import re
from dataclasses import dataclass
from typing import Any

NAME = r'"(?:[^"]|"")+"|\w+'
TOKEN = re.compile(rf"--.*|('(?:[^']|'')*'|{NAME}|\S)")
ALIASES = {"INT": "INTEGER", "TEXT": "VARCHAR", "NUMERIC": "DECIMAL"}
# A sample of the functions and operators whose names no table may have.
FUNCTIONS = {"user", "session", "log", "position", "date", "filter", "interval", "now", "abs"}


class SqlError(Exception):
    """The compiler refuses the program."""


@dataclass(frozen=True)
class Name:
    text: str
    quoted: bool

    @classmethod
    def parse(cls, token: str) -> "Name":
        if token.startswith('"'):
            return cls(token[1:-1].replace('""', '"'), True)
        return cls(token.lower(), False)

    def describe(self) -> dict[str, Any]:
        return {"name": self.text, "case_sensitive": self.quoted}


@dataclass
class SqlType:
    name: str
    nullable: bool = True
    precision: int = 38
    scale: int = 0
    component: "SqlType | None" = None

    def describe(self) -> dict[str, Any]:
        described: dict[str, Any] = {"type": self.name, "nullable": self.nullable}
        if self.name == "DECIMAL":
            described |= {"precision": self.precision, "scale": self.scale}
        if self.component:
            described["component"] = self.component.describe()
        return described


@dataclass
class Field:
    name: Name
    type: SqlType
    default: str | None = None
    lateness: str | None = None


@dataclass
class TableDefinition:
    name: Name
    fields: list[Field]
    key: list[str]
    properties: dict[str, str]

    def has(self, flag: str) -> bool:
        return self.properties.get(flag) == "true"

    @property
    def queryable(self) -> bool:
        late_key = any(field.lateness for field in self.fields if field.name.text in self.key)
        return self.has("materialized") or (bool(self.key) and not late_key)

    def describe(self) -> dict[str, Any]:
        fields = [
            field.name.describe()
            | {"columntype": field.type.describe(), "unused": False}
            | _those_set(default=field.default, lateness=field.lateness)
            for field in self.fields
        ]
        key = [field.name.text for field in self.fields if field.name.text in self.key]
        properties = {name: {"value": value} for name, value in self.properties.items()}
        rest = {"fields": fields, "materialized": self.has("materialized")}
        return self.name.describe() | rest | _those_set(primary_key=key, properties=properties)


def _those_set(**members: Any) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value}


def _split(tokens: list[str], separator: str) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token == "(") - (token == ")")
        if token.upper() == separator and depth == 0:
            parts.append([])
        else:
            parts[-1].append(token)
    return [part for part in parts if part]


def _field(tokens: list[str]) -> Field:
    words = [token.upper() for token in tokens[1:]]
    sql_type = SqlType(ALIASES.get(words[0], words[0]))
    if words[1:2] == ["("]:
        sql_type.precision = int(words[2])
        sql_type.scale = int(words[4]) if words[3] == "," else 0
    if "ZONE" in words:
        sql_type.name = "TIMESTAMP_TZ"
    if "UNSIGNED" in words:
        sql_type.name = "U" + sql_type.name
    for _ in range(words.count("ARRAY")):
        sql_type = SqlType("ARRAY", component=sql_type)
    sql_type.nullable = "NOT" not in words

    def after(keyword: str) -> str | None:
        return tokens[words.index(keyword) + 2] if keyword in words else None

    lateness = after("LATENESS")
    if lateness and lateness.upper() == "INTERVAL":
        amount, unit = words[words.index("LATENESS") + 2 :][:2]
        lateness = "INTERVAL '{}' {}".format(amount.strip("'"), unit)
    return Field(Name.parse(tokens[0]), sql_type, after("DEFAULT"), lateness)


def _table(tokens: list[str]) -> TableDefinition:
    head, *with_clause = _split(tokens, "WITH")
    pairs = _split(with_clause[0][1:-1], ",") if with_clause else []
    properties = {name[1:-1]: value[1:-1] for name, _, value in pairs}
    table = TableDefinition(Name.parse(tokens[2]), [], [], properties)
    if table.name.text.lower() in FUNCTIONS:
        raise SqlError(f"Table '{table.name.text}' has the same name as a predefined function")
    for item in _split(head[4:-1], ","):
        if item[0].upper() == "PRIMARY":
            table.key = [Name.parse(name).text for (name,) in _split(item[3:-1], ",")]
        else:
            table.fields.append(_field(item))
            if "PRIMARY" in map(str.upper, item):
                table.key.append(table.fields[-1].name.text)
    for field in (field for field in table.fields if field.name.text in table.key):
        if field.type.nullable or field.type.name in ("VARIANT", "ARRAY"):
            raise SqlError(f"PRIMARY KEY column '{field.name.text}' cannot have its type")
    return table


def parse_program(sql: str) -> list[TableDefinition]:
    """Views are passed over."""
    statements = _split([token for token in TOKEN.findall(sql) if token], ";")
    return [_table(tokens) for tokens in statements if tokens[1].upper() == "TABLE"]
