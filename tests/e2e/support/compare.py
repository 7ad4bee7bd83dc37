"""Compares a sink's rows with the source's, value by value."""

import base64
import json
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal


def _native(value):
    """The event format's spelling of a value, worked out apart from the code under test."""
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, datetime):
        return value.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value


def source_rows(db, query):
    cursor = db.sql(query)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, map(_native, row), strict=True)) for row in cursor]


def differences(db, table, rows):
    expected, found = (
        Counter(json.dumps(row, sort_keys=True, default=repr) for row in side)
        for side in (source_rows(db, f"SELECT * FROM {table}"), rows)
    )
    return [f"missing {row[:300]}" for row in expected - found] + [
        f"extra {row[:300]}" for row in found - expected
    ]


def assert_equal_to_source(db, table, rows):
    found = differences(db, table, rows)
    assert not found, f"{len(found)} differences in {table}, such as {found[:4]}"
