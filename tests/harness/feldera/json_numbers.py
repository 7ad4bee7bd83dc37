"""How Feldera reads JSON numbers, which is not always as they were written."""

import math
from decimal import Decimal

LARGEST_U64 = 2**64 - 1
LARGEST_I128 = 2**127 - 1


def read_double(number: int | Decimal) -> float:
    """As serde_json without float_roundtrip: it rounds the digits, and again as it scales."""
    negative, digits, exponent = Decimal(number).as_tuple()
    significand, scale = int("".join(map(str, digits))), int(exponent)
    while significand > LARGEST_U64:
        significand, scale = significand // 10, scale + 1
    value = float(significand)
    while scale < -308:
        value, scale = value / 1e308, scale + 308
    if value:
        value = value * float(f"1e{scale}") if scale >= 0 else value / float(f"1e{-scale}")
    if math.isinf(value):
        raise ValueError("number out of range")
    return -value if negative else value


def read_variant_number(number: int | Decimal) -> Decimal:
    """A 128-bit decimal. It cuts the digits that do not fit, and keeps no trailing zeros."""
    negative, digits, exponent = Decimal(number).as_tuple()
    significand, scale = 0, int(exponent)
    for digit in digits:
        if significand < LARGEST_I128 // 10:
            significand = significand * 10 + digit
        else:
            scale += 1
    if significand == 0 or scale < -255:
        return Decimal(0)
    if scale > 38 or significand * 10 ** max(scale, 0) > LARGEST_I128:
        raise ValueError("invalid value, expected a decimal number")
    while scale < 0 and significand % 10 == 0:
        significand, scale = significand // 10, scale + 1
    return Decimal(f"{'-' * negative}{significand}e{scale}")
