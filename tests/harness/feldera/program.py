"""Just enough of Feldera's SQL to read CREATE TABLE statements."""

import re
from dataclasses import dataclass
from typing import Any

NAME = r'"(?:[^"]|"")+"|\w+'
TOKEN = re.compile(rf"--.*|('(?:[^']|'')*'|{NAME}|\S)")
ALIASES = {"INT": "INTEGER", "TEXT": "VARCHAR", "NUMERIC": "DECIMAL"}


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
    materialized: bool

    def describe(self) -> dict[str, Any]:
        fields = [
            field.name.describe()
            | {"columntype": field.type.describe(), "unused": False}
            | {"default": field.default, "lateness": field.lateness}
            for field in self.fields
        ]
        key = [field.name.text for field in self.fields if field.name.text in self.key]
        rest = {"materialized": self.materialized, "primary_key": key or None}
        return self.name.describe() | rest | {"fields": fields, "properties": {}}


def _split(tokens: list[str], separator: str) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token == "(") - (token == ")")
        if token == separator and depth == 0:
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

    return Field(Name.parse(tokens[0]), sql_type, after("DEFAULT"), after("LATENESS"))


def _table(tokens: list[str]) -> TableDefinition:
    has_properties = "'materialized'" in tokens
    end = tokens.index("'materialized'") - 3 if has_properties else len(tokens) - 1
    table = TableDefinition(Name.parse(tokens[2]), [], [], has_properties)
    for item in _split(tokens[4:end], ","):
        if item[0].upper() == "PRIMARY":
            table.key = [Name.parse(name).text for (name,) in _split(item[3:-1], ",")]
        else:
            table.fields.append(_field(item))
            if "PRIMARY" in map(str.upper, item):
                table.key.append(table.fields[-1].name.text)
    if any(field.type.nullable for field in table.fields if field.name.text in table.key):
        raise ValueError(f"a key column of {table.name.text} is nullable")
    return table


def parse_program(sql: str) -> list[TableDefinition]:
    """Views are passed over."""
    statements = _split([token for token in TOKEN.findall(sql) if token], ";")
    return [_table(tokens) for tokens in statements if tokens[1].upper() == "TABLE"]
