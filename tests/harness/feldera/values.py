"""Values as ingress takes them, and as queries give them back, which is not the same."""

import json
import re
import struct
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import ROUND_DOWN, Context, Decimal
from typing import Any
from uuid import UUID

from harness.feldera.json_numbers import read_double, read_variant_number
from harness.feldera.program import SqlType

Reader = Callable[[Any], Any]

BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64}
# serde_json stops at 128 levels, and the row is one of them.
DEEPEST_VARIANT = 126
CLOCK = r"\d\d:\d\d:\d\d(\.\d{1,9})?"
ZONE = r"(Z|[+-]\d\d:\d\d)"
SHAPES = {
    "DATE": re.compile(r"\d{4}-\d\d-\d\d"),
    "TIME": re.compile(CLOCK),
    "TIMESTAMP": re.compile(rf"\d{{4}}-\d\d-\d\d[ T]{CLOCK}{ZONE}?"),
    "TIMESTAMP_TZ": re.compile(rf"\d{{4}}-\d\d-\d\dT{CLOCK}{ZONE}"),
}


def dump_json(value: Any) -> str:
    """Keeps every digit of a Decimal."""
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(k)}:{dump_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(dump_json, value)) + "]"
    return json.dumps(value)


def _expect(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise ValueError(f"invalid type {type(value).__name__}")
    return value


def _integer(name: str) -> Reader:
    bits = BITS[name.removeprefix("U")]
    allowed = range(2**bits) if name.startswith("U") else range(-(2 ** (bits - 1)), 2 ** (bits - 1))

    def read(value: Any) -> Any:
        if type(value) is not int or value not in allowed:
            raise ValueError(f"expected {name}")
        return value

    return read


def _decimal(sql_type: SqlType) -> Reader:
    step, context = Decimal(1).scaleb(-sql_type.scale), Context(sql_type.precision, ROUND_DOWN)

    def read(value: Any) -> Decimal:
        number = Decimal(_expect(value, str, int, Decimal))
        if not number.is_finite():
            raise ValueError("not a decimal")
        # Excess fraction digits are cut without a word. Overflow is an error.
        return number.quantize(step, context=context)

    return read


def _temporal(name: str) -> Reader:
    def read(value: Any) -> str:
        if not SHAPES[name].fullmatch(_expect(value, str)):
            raise ValueError(f"invalid {name}")
        if name == "DATE":
            return date.fromisoformat(value).isoformat()
        moment = (time if name == "TIME" else datetime).fromisoformat(value)
        if isinstance(moment, datetime) and moment.tzinfo:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
        # A fraction is printed in groups of three digits.
        return moment.isoformat().removesuffix("000") + ("Z" if name == "TIMESTAMP_TZ" else "")

    return read


def _double(value: Any) -> float:
    return read_double(_expect(value, int, Decimal))


def _real(value: Any) -> float:
    rounded = struct.pack("f", _double(value))
    (exact,) = struct.unpack("f", rounded)
    candidates = (float(f"{exact:.{digits}g}") for digits in range(1, 10))
    return next(n for n in candidates if abs(n) < 3.4028236e38 and struct.pack("f", n) == rounded)


def _string(value: Any) -> str:
    """Encoding fails on half a surrogate pair."""
    return str(_expect(value, str).encode(), "utf-8")


def _variant(value: Any, depth: int = 0) -> Any:
    if isinstance(value, dict | list) and depth == DEEPEST_VARIANT:
        raise ValueError("recursion limit exceeded")
    if isinstance(value, dict):
        return {_string(name): _variant(value[name], depth + 1) for name in sorted(value)}
    if isinstance(value, list):
        return [_variant(item, depth + 1) for item in value]
    if type(value) in (int, Decimal):
        return read_variant_number(value)
    return _string(value) if isinstance(value, str) else value


def _present(sql_type: SqlType) -> Reader:
    name = sql_type.name
    if sql_type.component:
        element = reader_for(sql_type.component)
        return lambda value: tuple(map(element, _expect(value, list)))
    if name.removeprefix("U") in BITS:
        return _integer(name)
    if name in SHAPES:
        return _temporal(name)
    simple: dict[str, Reader] = {
        "BOOLEAN": lambda value: _expect(value, bool),
        "REAL": _real,
        "DOUBLE": _double,
        "DECIMAL": _decimal(sql_type),
        "VARCHAR": lambda value: _expect(value, str),
        "UUID": lambda value: str(UUID(_expect(value, str))),
        "VARBINARY": lambda value: bytes(_expect(value, list)).hex(),
        "VARIANT": lambda value: dump_json(_variant(value)),
    }
    return simple[{"CHAR": "VARCHAR", "BINARY": "VARBINARY"}.get(name, name)]


def reader_for(sql_type: SqlType) -> Reader:
    """From an ingress value to what a query prints. Raises ValueError or ArithmeticError."""
    present = _present(sql_type)

    def read(value: Any) -> Any:
        if value is not None:
            return present(value)
        if not sql_type.nullable:
            raise ValueError("null in a NOT NULL column")
        return None

    return read
